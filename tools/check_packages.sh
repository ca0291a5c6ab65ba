#!/usr/bin/env bash
# Builds an sdist and a wheel from the last commit. Installs each, and the git URL, outside the checkout.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$repository" clone

"${PYTHON:-python3}" -m venv tools
tools/bin/pip install -q build
tools/bin/python -m build --outdir dist clone >build.log 2>&1 || { cat build.log; exit 1; }

echo "The wheel holds the tracked files, the engine, and nothing else"
tools/bin/python - dist/*.whl <<'END' | sort >found
import sys, zipfile
for name in zipfile.ZipFile(sys.argv[1]).namelist():
    if ".dist-info/" not in name and not name.endswith(".so"):
        print(name)
END
git -C clone/src ls-files | grep -Ev '\.(pyx|pxi)$' | sort | diff - found

check() {
    echo "Installing $1"
    tools/bin/python -m venv --clear --without-pip env
    tools/bin/pip --python env/bin/python install -q --no-compile "$1"
    env/bin/python clone/examples/tiny_language.py "$(mktemp -d "$work/cache.XXXX")" >/dev/null
    printf '\010' >model.onnx  # How a model starts.
    status=0
    env/bin/isomorph diff model.onnx model.onnx 2>message || status=$?
    [ $status = 2 ]
    grep "pip install onnx" message
    tools/bin/pip --python env/bin/python install -q --no-compile onnx huggingface_hub
    PATH="$work/env/bin:$PATH" python clone/examples/demo.py >/dev/null
}
check dist/*.whl
check dist/*.tar.gz
check "git+file://$work/clone"
echo "All three work"
