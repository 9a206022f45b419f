from collections import Counter

import pytest

from mcln_sparse.datasets.multi3drefer import Multi3DRefer
from mcln_sparse.datasets.prepare import prepare
from mcln_sparse.datasets.vigil3d import ViGiL3D
from mcln_sparse.errors import UserError


def multi3drefer_row(object_ids, eval_type, scene_id="scene0000_00"):
    described = {"scene_id": scene_id, "object_name": "chair", "ann_id": 0, "description": "some chair"}
    return described | {"object_ids": object_ids, "eval_type": eval_type}


def test_the_counts_of_vigil3d(reference_data):
    rows = ViGiL3D().read_file(reference_data / "public/vigil3d/vigil3d_scannet.csv")
    counts = Counter(name for row in rows for name in row.subsets)
    assert (len(rows), counts["no target"], counts["several targets"]) == (239, 29, 20)
    assert counts["granularity_generic"] == 39 and (8, 9, 10, 14, 15, 29) in [row.object_ids for row in rows]


def test_prepare_stores_both(source, out, parsed):
    rows = [multi3drefer_row([], "zt_w_d"), multi3drefer_row([0], "st_wo_d"), multi3drefer_row([0, 1], "mt")]
    source.write("Multi3DRefer/multi3drefer_train.json", rows)
    source.write("Multi3DRefer/multi3drefer_val.json", [multi3drefer_row([], "zt_wo_d", "scene0002_00")])
    # As in the published file, a row describes one of ScanNet's training scans.
    table = 'prompt_id,scene_id,object_id,description,num_negation\na,scene0000_00,"0,1",both,0\n'
    source.write("ViGiL3D/vigil3d_scannet.csv", table + "b,scene0002_00,,not a bed,1\n")
    store = prepare(source.root, out)

    assert [row.object_ids for row in store.sentences("multi3drefer", "train")] == [(), (0,), (0, 1)]
    assert store.sentences("multi3drefer", "val")[0].subsets == ("zt_wo_d",)
    assert [(row.object_ids, row.subsets) for row in store.sentences("vigil3d", "val")] == [
        ((0, 1), ("several targets",)),
        ((), ("no target", "negation")),
    ]
    assert store.scene_ids("val") == ["scene0002_00"]


@pytest.mark.parametrize(
    ("object_ids", "eval_type", "cause"),
    [(None, "mt", "not a list"), ([0], "mt", "has 1 targets"), ([0], "single", "not one of")],
)
def test_a_faulty_multi3drefer_row_is_named(source, object_ids, eval_type, cause):
    with pytest.raises(UserError, match=f"row 1: .*{cause}"):
        Multi3DRefer().read_file(source.write("rows.json", [multi3drefer_row(object_ids, eval_type)]))
