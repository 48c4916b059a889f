"""The graph has few boxes, none on top of another, whatever the workflow's shape."""

from itertools import combinations

from portal.jobs.views.survey import survey
from portal.storage import folders
from portal.workflows import drawing, graph
from tests.workflows.test_progress import DIAMOND, PARTS, TANGLE


def boxes_of(batch):
    drawn = graph.current(batch.pk)
    for one, other in combinations(drawn.boxes, 2):
        assert one.row != other.row or abs(one.x - other.x) > drawing.WIDTH
    assert sorted(number for box in drawn.boxes for number in box.nodes) == sorted(drawn.names)
    return {box.label: box for box in drawn.boxes}


def test_a_small_workflow_has_a_box_for_each_node_below_its_parents(flow):
    boxes = boxes_of(flow.start(TANGLE, PARTS))
    after = {label: sorted(each.label for each in box.after) for label, box in boxes.items()}
    assert after["S/X"] == ["A"]
    assert after["S/G"] == ["S/X", "S/Y"]
    assert after["P+U"] == ["B", "S"]
    assert after["F"] == ["Z"]


def test_a_fan_and_a_chain_fold_into_a_few_boxes(flow):
    fan, chain = [f"fan{n}" for n in range(60)], [f"link{n}" for n in range(60)]
    lines = [f"JOB {name} a.sub" for name in ("first", *fan, *chain)]
    lines += [f"PARENT first CHILD {' '.join(fan)}", f"PARENT {' '.join(fan)} CHILD link0"]
    lines += [f"PARENT link{n} CHILD link{n + 1}" for n in range(59)]
    boxes = boxes_of(flow.start("\n".join(lines)))
    assert len(boxes["fan*"].nodes) == 60
    assert len(boxes) <= drawing.MAX_ROWS


def test_the_pages_show_a_nodes_name_as_text(flow, client):
    batch = flow.start(DIAMOND.replace("B", "<b>").replace("JO<b>", "JOB"))
    flow.end("A")
    client.force_login(flow.user)
    listed = client.get(f"/batches/{batch.pk}/nodes/?state=running&search=<b").text
    assert listed.count('<tr id="node-') == 1
    assert "&lt;b&gt;: running" in listed
    assert "<b>: running" not in listed


def test_the_submit_page_offers_the_outermost_workflow_first(flow):
    folder, _ = flow.prepared("SPLICE S a.dag", {"a.dag": "JOB X a.sub", "job.sub": "queue"})
    offered = survey(folders.view(folder.pk))
    assert (offered.descriptions, offered.ambiguous) == (["w.dag", "job.sub", "a.sub"], False)
