#!/usr/bin/env bash
# Builds an sdist and a wheel from the last commit. Installs each, and the git URL, outside the checkout, with each
# extra alone and with none. EXTRAS names fewer extras; it must start with demo, which writes the models.
# The extra gguf compiles llama.cpp, unless pip has that wheel in its cache.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$repository" clone

"${PYTHON:-python3}" -m venv tools
tools/bin/pip install -q build
tools/bin/python -m build --outdir dist clone >build.log 2>&1 || { cat build.log; exit 1; }

echo "The wheel holds the tracked files but for .pxi and .md, an extension for each .pyx file, and nothing else"
tools/bin/python - dist/*.whl <<'END' | sort >found
import re, sys, zipfile
for name in zipfile.ZipFile(sys.argv[1]).namelist():
    if ".dist-info/" not in name:
        print(re.sub(r"\.[^/]*\.so$", ".pyx", name))
END
git -C clone/src ls-files | grep -vE '\.(pxi|md)$' | sort | diff - found

# Installs a wheel into a new environment, with one extra or none.
install() {
    tools/bin/python -m venv --clear --without-pip env
    tools/bin/pip --python env/bin/python install -q --no-compile "$1${2:+[$2]}"
}

# Runs the command, which must exit with the first argument and print the second.
expect() {
    local status=0
    env/bin/isomorph "${@:3}" >printed 2>&1 || status=$?
    [ $status = "$1" ] && grep -qF "$2" printed || { echo "isomorph ${*:3} exited with $status:"; cat printed; exit 1; }
}

without_extras() {
    rm -rf build/tiny
    env/bin/python clone/examples/tiny_language.py >/dev/null
    expect 2 "pip install onnx" diff models/minilm.onnx models/broken.onnx
}

with_demo() {
    env/bin/python clone/examples/demo.py models >/dev/null
}

with_onnx() {
    expect 1 "encoder.layer.3.attention.output.dense" diff models/minilm.onnx models/broken.onnx
    expect 2 "pip install onnxruntime" check models/minilm.onnx models/broken.onnx
}

with_check() {
    expect 0 "agree on 3 inputs" check models/minilm.onnx models/half.onnx
    expect 1 "1. encoder.layer.3.attention.output.dense" check models/minilm.onnx models/broken.onnx
}

with_weights() {
    env/bin/python -c "import numpy as np; np.savez('a', w=np.eye(3)[:2]); np.savez('b', w=np.eye(3)[:, :2])"
    expect 1 "transposed" diff a.npz b.npz
}

with_gguf() {
    # The tests' helper writes a tiny Llama. It needs safetensors, which the command must do without.
    rm -rf llama helper
    tools/bin/pip install -q --no-deps --target helper safetensors
    PYTHONPATH=clone:helper env/bin/python - <<'END'
from tests.formats.checkpoint.llamas import converted, folder
folder("llama")
converted("llama.gguf")
converted("broken.gguf", edits={"blk.1.attn_v.weight": lambda tensors: 2 * tensors["blk.1.attn_v.weight"]})
END
    expect 1 "scaled by 2" diff llama broken.gguf
    expect 0 "agree on" check llama.gguf llama.gguf
    expect 1 "blk.1.attn_v.weight" check llama.gguf broken.gguf
    expect 2 "pip install torch transformers" check llama llama.gguf
}

with_compiler() {
    cat >square.py <<'END'
from isomorph.compiler import grad
def square(x): return x * x
assert grad(square)(3.0) == 6.0
END
    env/bin/python square.py
}

# Installing from source builds a wheel first. Building it once spares compiling the engine for each extra.
for source in dist/*.whl dist/*.tar.gz "git+file://$work/clone"; do
    rm -rf built
    tools/bin/pip wheel -q --no-deps --wheel-dir built "$source"
    for extra in ${EXTRAS:-demo onnx check weights gguf compiler}; do
        echo "$source with [$extra]"
        install built/*.whl "$extra"
        "with_$extra"
    done
    echo "$source alone"
    install built/*.whl
    without_extras
done
echo "All work"
