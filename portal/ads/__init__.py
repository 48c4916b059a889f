"""Jobs and slots as the ClassAds that HTCondor's scripts ask for."""
