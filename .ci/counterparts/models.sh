# llama.cpp's server, and SmolLM2-135M as Habitus itself fetches and quantises it.

export HABITUS_TEST_LLAMA_SERVER=$CACHE/llama/bin/llama-server
export HABITUS_TEST_GGUF=$CACHE/models/habitus/HuggingFaceTB--SmolLM2-135M-Instruct.gguf

if [ ! -x "$HABITUS_TEST_LLAMA_SERVER" ]; then
    command -v micromamba >/dev/null || { echo "llama.cpp comes from conda-forge: install micromamba" >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$CACHE/llama" --channel conda-forge 'llama.cpp=9222=cpu*'
fi

if [ ! -f "$HABITUS_TEST_GGUF" ]; then
    # The same targets as the tests, so that nothing is compiled again.
    cargo build --quiet --workspace --bins --tests
    (
        habitus=$(realpath "${CARGO_TARGET_DIR:-target}/debug/habitus")
        scratch=$(mktemp -d)
        trap 'rm -rf "$scratch"' EXIT
        cd "$scratch"
        export HABITUS_HOME=$PWD/home HF_ASSETS_CACHE=$CACHE/models
        "$habitus" config set sandbox.mode read_only
        # Only the download matters here, not what so small a model makes of the question.
        "$habitus" run --no-learn --model embedded:HuggingFaceTB/SmolLM2-135M-Instruct "Hello!" </dev/null ||
            [ -f "$HABITUS_TEST_GGUF" ]
    )
fi
