# llama.cpp's server from conda-forge. The tests find it through LLAMA_SERVER, and convert their own model.
export LLAMA_SERVER=$CI_TOOLS/llama.cpp/bin/llama-server
[ -x "$LLAMA_SERVER" ] || micromamba create -y -q -p "$CI_TOOLS/llama.cpp" -c conda-forge "llama.cpp=9222=cpu*"
