package shop;

import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Stands in for Amazon MSK: it admits a token that is a URL presigned for us-east-1, whatever its signature. */
public class IamGate implements AuthenticateCallbackHandler {
  private static final String PRESIGNED = "https://kafka\\.us-east-1\\.amazonaws\\.com/\\?.*X-Amz-Signature=.*";

  private record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  @Override
  public void handle(Callback[] callbacks) {
    for (Callback callback : callbacks) {
      if (callback instanceof OAuthBearerValidatorCallback asked) {
        String url = new String(Base64.getUrlDecoder().decode(asked.tokenValue()), StandardCharsets.UTF_8);
        if (url.matches(PRESIGNED)) {
          asked.token(new Token(asked.tokenValue(), Set.of(), System.currentTimeMillis() + 900_000, "iam", null));
        } else {
          asked.error("invalid_token", null, null);
        }
      }
    }
  }

  @Override
  public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

  @Override
  public void close() {}
}
