from pvc.formats.tflite import write_tflite
from support.networks import network


def built(pvc, folder, target):
    (folder / "net.tflite").write_bytes(write_tflite(network("separable", 16, 2, 8)))
    out = folder / target
    done = pvc(
        "build", folder / "net.tflite", "--target", target, "--pixel-range", "0:1", "--out", out
    )
    assert done.code == 0, done.err
    return out


def test_the_layers_add_up_to_the_whole(pvc, tmp_path):
    build = built(pvc, tmp_path, "esp32")
    result = pvc("profile", build, "--json").json
    counted = sum(layer["instructions"] for layer in result["layers"])
    assert 0.95 * result["instructions"] < counted < result["instructions"] < result["cycles"]
    assert result["method"] == "emulated"
    assert f"{result['instructions']:,} instructions" in pvc("profile", build).out


def test_a_host_build_is_refused(pvc, tmp_path):
    done = pvc("profile", built(pvc, tmp_path, "host"))
    assert done.code == 2 and "another processor" in done.err
