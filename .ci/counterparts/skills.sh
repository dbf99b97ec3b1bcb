# The Agent Skills reference validator, and Graphviz to read the graph's DOT.

apt_install git graphviz
[ -x "$CACHE/venv/bin/agentskills" ] || pip_install skills-ref==0.1.1
export HABITUS_TEST_AGENTSKILLS="$CACHE/venv/bin/agentskills"
