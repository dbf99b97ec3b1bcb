# A real OpenSSH server and client, for the terminal and file tools on another machine;
# and the programs of ordinary work, which must run in the sandbox unasked.
apt_install openssh-server openssh-client git curl python3-venv
# Run by root, sshd needs this folder.
[ "$(id -u)" -ne 0 ] || mkdir -p /run/sshd
export HABITUS_TEST_SSHD=/usr/sbin/sshd
