//! An authority, a broker's certificate and a client's, in each form that users have them.

use std::path::Path;
use std::process::Command;

use backstop_tests::{LIGHT_JVM, kafka_tools};
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::symm::Cipher;
use openssl::x509::X509;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) const STORE_PASSWORD: &str = "store-s3cret";

/// Writes `ca.pem`, `other-ca.pem`, `broker.pem`, `client.{crt,key,pem,p12,jks}` and `trust.p12`.
pub(crate) fn write_certificates(folder: &Path) {
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.join(name), bytes).unwrap();
    let named = |name: &str, hosts: Vec<String>| {
        let mut certificate = CertificateParams::new(hosts).unwrap();
        certificate.distinguished_name.push(DnType::CommonName, name);
        certificate
    };
    let authority = |name: &str| {
        let mut certificate = named(name, vec![]);
        certificate.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(certificate, KeyPair::generate().unwrap()).unwrap();
        write(&format!("{name}.pem"), authority.pem().as_bytes());
        authority
    };
    let (ca, _) = (authority("ca"), authority("other-ca"));
    let issue = |name: &str| {
        let key = KeyPair::generate().unwrap();
        (named(name, vec!["127.0.0.1".into()]).signed_by(&key, &ca).unwrap().pem(), key.serialize_pem())
    };
    let (certificate, key) = issue("broker");
    write("broker.pem", (key + &certificate).as_bytes());

    let (certificate, key) = issue("client");
    let key = PKey::private_key_from_pem(key.as_bytes()).unwrap();
    let locked = key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), STORE_PASSWORD.as_bytes()).unwrap();
    write("client.crt", certificate.as_bytes());
    write("client.key", &locked);
    write("client.pem", &[&locked, certificate.as_bytes()].concat());
    let certificate = X509::from_pem(certificate.as_bytes()).unwrap();
    let store = Pkcs12::builder().name("client").pkey(&key).cert(&certificate).build2(STORE_PASSWORD).unwrap();
    write("client.p12", &store.to_der().unwrap());

    keytool(folder, "-importkeystore -srckeystore client.p12 -destkeystore client.jks -deststoretype JKS");
    keytool(folder, "-importcert -file ca.pem -keystore trust.p12");
}

pub(crate) fn keytool(folder: &Path, arguments: &str) {
    let mut keytool = Command::new(kafka_tools().join("keytool"));
    keytool.current_dir(folder).args(LIGHT_JVM.map(|option| format!("-J{option}"))).args(arguments.split(' '));
    let output = keytool.args(["-noprompt", "-storepass", STORE_PASSWORD, "-srcstorepass", STORE_PASSWORD]).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}
