//! Credentials and TLS, against a real NATS server.

use std::process::Command;

use super::nats::{Nats, Running};
use super::*;

const JETSTREAM: &str = "jetstream {store_dir: data}";

fn round_trip(world: &World) {
    write_tasks(world, counting(1));
    let _worker = Running::worker(world, "w", 1);
    assert_eq!(Running::batch(world, &[]).finish(world).ok().json()["success"], 1);
}

fn refused(world: &World) -> Run {
    Running(Some(world.spawn(&["worker"]))).finish(world).status(1)
}

#[test]
#[ignore = "needs nats-server"]
fn a_password_or_a_token_lets_one_in_and_a_wrong_one_is_not_shown() {
    let nats = Nats::with(&format!("{JETSTREAM}\nauthorization {{user: me, password: 'right/pass-1'}}"));
    let world = nats.world("user: me");
    refused(&world).says("config set NATS_PASSWORD");
    world.write_home(".env", "NATS_PASSWORD=wrong-pass-1");
    assert!(!refused(&world).says("check workers.user").stderr.contains("wrong-pass"));
    world.write_home(".env", "NATS_PASSWORD=right/pass-1");
    round_trip(&world);
    round_trip(&obedient(&format!("workers: {{url: '{}'}}", nats.url().replace("//", "//me:right%2Fpass-1@"))));

    let nats = Nats::with(&format!("{JETSTREAM}\nauthorization {{token: the-token-1}}"));
    let world = nats.world("");
    refused(&world).says("authorization violation");
    world.write_home(".env", "NATS_TOKEN=the-token-1");
    round_trip(&world);
}

/// An NKey of one kind, and the signed claims that NATS's own tools would make with it.
struct Key(nkeys::KeyPair);

impl Key {
    fn sign(&self, subject: &Key, claims: Value) -> String {
        use base64::Engine;
        let encode = |bytes: &[u8]| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes);
        let body = json!({"iat": 1, "iss": self.0.public_key(), "sub": subject.0.public_key(), "name": "test", "nats": claims});
        let signed = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), body]
            .map(|part| encode(part.to_string().as_bytes()))
            .join(".");
        format!("{signed}.{}", encode(&self.0.sign(signed.as_bytes()).unwrap()))
    }
}

#[test]
#[ignore = "needs nats-server"]
fn an_nkey_or_a_credentials_file_lets_one_in() {
    use nkeys::KeyPair;
    let [operator, system, account, user] =
        [KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account(), KeyPair::new_user()].map(Key);
    let seed = user.0.seed().unwrap();
    let nats = Nats::with(&format!("{JETSTREAM}\nauthorization {{users: [{{nkey: {}}}]}}", user.0.public_key()));
    let world = nats.world("");
    world.write_home(".env", format!("NATS_NKEY={seed}"));
    write_tasks(&world, [json!({"prompt": format!("say {seed}")})]);
    batch(&world, &["--out", "masked"]).ok();
    assert!(!world.model.last_request().raw.contains(&seed));
    round_trip(&world);

    let mut limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true});
    let plain = operator.sign(&system, json!({"type": "account", "version": 2, "limits": limits}));
    limits["disk_storage"] = json!(-1);
    limits["streams"] = json!(-1);
    limits["consumer"] = json!(-1);
    let storing = operator.sign(&account, json!({"type": "account", "version": 2, "limits": limits}));
    let nats = Nats::with(&format!(
        "{JETSTREAM}\noperator: {}\nsystem_account: {1}\nresolver: MEMORY\nresolver_preload: {{{1}: {plain}\n{2}: {storing}\n}}",
        operator.sign(&operator, json!({"type": "operator", "version": 2})),
        system.0.public_key(),
        account.0.public_key()
    ));
    let world = nats.world("credentials_file: me.creds");
    refused(&world).says("check workers.credentials_file");
    let jwt = account.sign(&user, json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1}));
    let block = |name, text| format!("-----BEGIN {name}-----\r\n{text}\r\n------END {name}------\r\n\r\n");
    world.write_home("me.creds", block("NATS USER JWT", &jwt) + &block("USER NKEY SEED", &seed));
    round_trip(&world);
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn tls_is_checked_in_both_directions() {
    let keys = tempfile::tempdir().unwrap();
    let issue = |name: &str, options: &str| {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        );
        let output = Command::new("openssl").args(line.split_whitespace()).current_dir(keys.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    [("ca", ""), ("other", ""), ("server", leaf), ("client", leaf)]
        .into_iter()
        .for_each(|(name, options)| issue(name, options));
    let at = keys.path().display();
    let tls = format!(
        "tls {{cert_file: '{at}/server.pem', key_file: '{at}/server.key', ca_file: '{at}/ca.pem', verify: true, timeout: 30}}"
    );
    let nats = Nats::with(&format!("{JETSTREAM}\n{tls}"));
    let own = format!("cert_file: {at}/client.pem, key_file: {at}/client.key");

    refused(&nats.world(&format!("ca_file: {at}/other.pem, {own}"))).says("workers.ca_file");
    refused(&nats.world(&format!("ca_file: {at}/ca.pem"))).says("cannot connect to NATS");
    round_trip(&nats.world(&format!("ca_file: {at}/ca.pem, {own}")));
    refused(&Nats::start().world(&format!("ca_file: {at}/ca.pem"))).says("check that the server uses TLS");
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_without_jetstream_is_named() {
    refused(&Nats::with("").world("")).says("nats-server -js");
}
