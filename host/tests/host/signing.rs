//! Signatures.

use backstop_host::{LoadError, Policy, PublicKey, SecretKey, with_settings};

use crate::support::ledger;

#[test]
fn signing_keeps_the_version_and_any_change_breaks_it() {
    let (key, wasm) = (SecretKey::generate().unwrap(), ledger(1, "permanent"));
    let signed = key.sign(&SecretKey::generate().unwrap().sign(&wasm).unwrap()).unwrap();
    assert_eq!(PublicKey::signer_of(&signed), Ok(key.public()));
    assert_eq!(Policy::load(&signed).unwrap().version(), Policy::load(&wasm).unwrap().version());

    for place in [wasm.len() / 2, wasm.len() - 1, signed.len() - 70, signed.len() - 1] {
        let mut changed = signed.clone();
        changed[place] ^= 1;
        assert_eq!(PublicKey::signer_of(&changed), Err(LoadError::BadSignature), "byte {place}");
    }
    let other_rules = ledger(2, "transient");
    let appended = [&signed[..], b"\0\x13\x11backstop:settings!"].concat();
    let transplanted = [&other_rules[..], &signed[wasm.len()..]].concat();
    for forged in [appended, transplanted] {
        assert_eq!(PublicKey::signer_of(&forged), Err(LoadError::BadSignature));
    }
    assert_eq!(PublicKey::signer_of(&with_settings(&signed, b"new").unwrap()), Err(LoadError::Unsigned));
}

#[test]
fn a_version_1_key_and_signature_are_read() {
    let secret = "\u{FEFF}ed25519-secret:0101010101010101010101010101010101010101010101010101010101010101\r\n";
    let public = "ed25519:8a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c";
    let signed_empty_component = hex::decode(concat!(
        "0061736d0d0001000074126261636b73746f703a7369676e6174757265018a88e3dd7409f195fd52db2d",
        "3cba5d72ca6709bf1d94121bf3748801b40f6f5c0367a3712d8661d33a672ba3b8094f999b7cd80cfa0a",
        "b4b43cd477e63b8c741e07e998c2ba08ae3191445b10a1bdaf2f137926aa92102aa050a92c172aeab704"
    ))
    .unwrap();
    assert_eq!(secret.parse::<SecretKey>().unwrap().public().to_string(), public);
    assert_eq!(PublicKey::signer_of(&signed_empty_component).unwrap().to_string(), public);
}
