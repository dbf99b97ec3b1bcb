//! `--remote` through a real TLS reverse proxy and a real SSH tunnel, all on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::remote::{Machines, machines};
use crate::support::{Step, World, wait_until};

struct Server(Child);

impl Server {
    fn start(command: &mut Command, port: u16) -> Self {
        let mut server = Self(command.stdin(Stdio::null()).spawn().unwrap());
        wait_until("the server listens", || {
            assert_eq!(server.0.try_wait().unwrap(), None, "the server has exited");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn shell(world: &World, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(world.work()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn assert_it_works(Machines { server, laptop, .. }: &Machines, address: &str) {
    let long = "A long answer. ".repeat(10_000);
    server.model.script([Step::call("todo", json!({})), Step::text(long.trim())]);
    assert_eq!(laptop.json(&["--remote", address, "run", "--no-learn", "Hello"])["answer"], long.trim());
    assert_eq!(laptop.json(&["session", "show", "--remote", address]), server.json(&["session", "show"]));
}

#[test]
#[ignore = "needs nginx"]
fn it_works_through_nginx_with_tls_but_not_with_an_unknown_certificate() {
    let mut machines = machines();
    let port = free_port();
    let Machines { server, url, .. } = &machines;
    shell(
        server,
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
         $new -keyout ca.key -out ca.pem -subj /CN=authority
         $new -keyout key.pem -out cert.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
              -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let temp: String =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};")).concat();
    // `location /agent/` is the one in docs/remote.md.
    let settings = server.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ access_log off; {temp} server {{
               listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
               location /agent/ {{
                 proxy_pass {url}/;
                 proxy_http_version 1.1;
                 proxy_set_header Upgrade $http_upgrade;
                 proxy_set_header Connection upgrade;
               }}
               location /plain/ {{ proxy_pass {url}/; }}
             }} }}"
        ),
    );
    let mut nginx = Command::new(std::env::var("HABITUS_TEST_NGINX").expect("HABITUS_TEST_NGINX names nginx"));
    let _nginx = Server::start(nginx.args(["-e", "stderr", "-p"]).arg(server.work()).arg("-c").arg(settings), port);
    let base = format!("https://127.0.0.1:{port}");
    let authority = server.work().join("ca.pem");

    machines.laptop.habitus(&["--remote", &format!("{base}/agent"), "status"]).status(1).says("SSL_CERT_FILE");
    machines.laptop.set_env("SSL_CERT_FILE", authority.to_str().unwrap());
    assert_it_works(&machines, &format!("{base}/agent/"));
    machines
        .laptop
        .habitus(&["--remote", &format!("{base}/plain"), "status"])
        .status(1)
        .says("must pass on the Upgrade");
}

#[test]
#[ignore = "needs sshd"]
fn it_works_through_an_ssh_tunnel() {
    let machines = machines();
    let ssh_port = free_port();
    let server = &machines.server;
    let folder = machines.server.work().display().to_string();
    shell(server, "for name in host id; do ssh-keygen -q -t ed25519 -N '' -f $name; done");
    server.write("known", format!("[127.0.0.1]:{ssh_port} {}", server.read("host.pub")));
    let settings = format!(
        "ListenAddress 127.0.0.1:{ssh_port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/id.pub\nStrictModes no\n\
         PasswordAuthentication no\nKbdInteractiveAuthentication no\nPidFile none\nLogLevel QUIET\n"
    );
    let mut sshd = Command::new(std::env::var("HABITUS_TEST_SSHD").expect("HABITUS_TEST_SSHD names sshd"));
    let _sshd = Server::start(sshd.args(["-D", "-e", "-f"]).arg(server.write("sshd", settings)), ssh_port);

    let port = free_port();
    let mut ssh = Command::new("ssh");
    ssh.args(["-F", "none", "-N", "-i", "id", "-p", &ssh_port.to_string()]).current_dir(&folder);
    ssh.args(["-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oExitOnForwardFailure=yes", "-oUserKnownHostsFile=known"]);
    ssh.args(["-L", &format!("127.0.0.1:{port}:{}", machines.url.trim_start_matches("http://")), "127.0.0.1"]);
    let tunnel = Server::start(&mut ssh, port);
    let address = format!("127.0.0.1:{port}");
    assert_it_works(&machines, &address);

    server.model.script([Step::hang()]);
    let run = machines.laptop.spawn(&["--remote", &address, "run", "--no-learn", "Long work"]);
    wait_until("the turn is under way", || server.model.requests().len() == 3);
    drop(tunnel);
    machines.laptop.finish(run).status(1).says("was lost");
    assert_eq!(server.status()["daemon"]["busy_sessions"], 1);
}
