// OpenID Connect's code flow with PKCE. The token stays in this page's memory.

const FLOW = "reach-sign-in";
const RETURN_TO = new URL("../confirm/callback", location).href;

const base64url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

export async function beginSignIn({ issuer, client_id, scope, audience }, approvalId) {
  const found = await fetch(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
  const { authorization_endpoint, token_endpoint } = await found.json();
  const [state, verifier] = [random(), random()];
  const flow = { state, verifier, token_endpoint, client_id, approvalId };
  sessionStorage.setItem(FLOW, JSON.stringify(flow));
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const url = new URL(authorization_endpoint);
  const query = {
    response_type: "code",
    redirect_uri: RETURN_TO,
    code_challenge: base64url(challenge),
    code_challenge_method: "S256",
    client_id, scope, audience, state,
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  location.assign(url);
}

export async function finishSignIn() {
  const query = new URLSearchParams(location.search);
  const flow = JSON.parse(sessionStorage.getItem(FLOW));
  sessionStorage.removeItem(FLOW);
  if (!flow || flow.state !== query.get("state")) throw new Error("Open the link again.");
  history.replaceState(null, "", flow.approvalId);
  if (query.has("error")) throw new Error(query.get("error_description") ?? query.get("error"));
  const body = new URLSearchParams({
    grant_type: "authorization_code",
    code: query.get("code"),
    redirect_uri: RETURN_TO,
    client_id: flow.client_id,
    code_verifier: flow.verifier,
  });
  const answer = await (await fetch(flow.token_endpoint, { method: "POST", body })).json();
  if (!answer.access_token) throw new Error(answer.error_description ?? "The sign-in failed.");
  return answer.access_token;
}
