//! Credentials for a profile that `aws login` made.
//!
//! The AWS CLI, which started the session, is asked for them. It also renews the session, and says when it has ended.

use aws_config::credential_process::CredentialProcessProvider;

/// None unless the credentials are to come from such a profile, directly or through roles.
pub(crate) async fn provider(profile: Option<String>) -> Option<CredentialProcessProvider> {
    // Keys in the environment come before any profile.
    if std::env::var_os("AWS_ACCESS_KEY_ID").is_some_and(|key| !key.is_empty()) {
        return None;
    }
    let (disk, variables, usual_files) = Default::default();
    let profiles = aws_config::profile::load(&disk, &variables, &usual_files, profile.map(Into::into)).await.ok()?;
    let selected = profiles.get_profile(profiles.selected_profile())?;
    let sources = std::iter::successors(Some(selected), |profile| profiles.get_profile(profile.get("source_profile")?));
    // A profile may name itself as its source.
    let logs_in = sources.take(profiles.profiles().count()).any(|profile| profile.get("login_session").is_some());
    // The parser drops any profile whose name could mean something to a shell.
    let command = format!("aws configure export-credentials --format=process --profile={}", selected.name());
    logs_in.then(|| CredentialProcessProvider::new(command))
}
