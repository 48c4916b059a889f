"""How far a ball flies, for a speed in m/s and an angle in degrees."""

import json
import math
import sys
from pathlib import Path

speed, angle = map(float, sys.argv[1:3])
distance = speed**2 * math.sin(math.radians(2 * angle)) / 9.81
Path(sys.argv[3]).write_text(json.dumps({"metres": round(distance, 1)}))
