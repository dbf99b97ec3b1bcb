# A real NATS server for the workers' tests, and openssl for its certificates.
apt_install nats-server openssl
export HABITUS_TEST_NATS=/usr/sbin/nats-server
