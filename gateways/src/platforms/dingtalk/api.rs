//! DingTalk's two HTTP APIs: the new one fails with a status and a word, the old one with `errcode` under HTTP 200.

use reqwest::RequestBuilder;
use reqwest::multipart::Form;
use serde_json::{Value, json};
use url::Url;

use crate::platforms::common::{AccessToken, LenientJson, file_part, truncated};
use crate::transport::{JsonResponse, Transport};
use crate::{Context, GatewayError, GatewayResult, Upload};

const TOO_FAST: [&str; 5] = ["send.too.fast", "tooFast", "QpsLimit", "too.many.group", "too.many.people"];
const OLD_TOO_FAST: [i64; 5] = [130101, 410100, 660026, 90002, 90018];
const OLD_STALE_TOKEN: [i64; 2] = [40014, 42001];

pub struct Api {
    pub client_id: String,
    transport: Transport,
    base: String,
    /// Only the old API takes uploads.
    old_base: String,
    secret: String,
    token: AccessToken,
}

impl Api {
    pub fn new(context: &Context) -> GatewayResult<Self> {
        let base = context.base_url("https://api.dingtalk.com")?;
        Ok(Self {
            client_id: context.required("app_id", &context.settings.app_id)?,
            transport: context.transport.clone(),
            old_base: base.replace("://api.dingtalk.", "://oapi.dingtalk."),
            base,
            secret: context.secret(&context.settings.secret_env, super::SECRET)?,
            token: AccessToken::default(),
        })
    }

    pub async fn token(&self) -> GatewayResult<String> {
        let issue = async {
            let body =
                self.log_in("oauth2/accessToken", json!({"appKey": self.client_id, "appSecret": self.secret})).await?;
            Ok((body["accessToken"].required("token")?, body["expireIn"].as_i64().unwrap_or_default()))
        };
        self.token.get(issue).await
    }

    /// Good for one connection.
    pub async fn stream_address(&self, topic: &str) -> GatewayResult<String> {
        let subscriptions = json!([{"type": "CALLBACK", "topic": topic}]);
        let request = json!({"clientId": self.client_id, "clientSecret": self.secret, "subscriptions": subscriptions});
        let opened = self.log_in("gateway/connections/open", request).await?;
        let address = Url::parse_with_params(opened["endpoint"].text(), [("ticket", opened["ticket"].text())]);
        address.map(String::from).map_err(|_| GatewayError::Temporary("DingTalk gave no address to connect to".into()))
    }

    /// Gives the key by which a reply names the message.
    pub async fn send(&self, chat: &str, template: &str, parameters: Value) -> GatewayResult<String> {
        let (method, mut message) = if is_group(chat) {
            ("groupMessages/send", json!({"openConversationId": chat}))
        } else {
            ("oToMessages/batchSend", json!({"userIds": [chat]}))
        };
        message["msgKey"] = template.into();
        message["msgParam"] = parameters.to_string().into();
        let sent = self.robot(method, message).await?;
        // Both of these come with HTTP 200.
        if !sent["flowControlledStaffIdList"].items().is_empty() {
            return Err(GatewayError::pause(None));
        }
        if !sent["invalidStaffIdList"].items().is_empty() {
            return Err(GatewayError::Refused(format!("{chat} is not a User ID in this organisation")));
        }
        sent["processQueryKey"].required("message id")
    }

    pub async fn robot(&self, method: &str, mut body: Value) -> GatewayResult<Value> {
        body["robotCode"] = self.client_id.as_str().into();
        let request = |token: String| {
            Ok(self.post(&format!("robot/{method}"))?.header("x-acs-dingtalk-access-token", token).json(&body))
        };
        self.with_token(request).await
    }

    /// Gives the media id.
    pub async fn upload(&self, kind: &'static str, file: &Upload) -> GatewayResult<String> {
        let request = |token: String| {
            let request = self.transport.http()?.post(format!("{}/media/upload", self.old_base));
            let form = Form::new().text("type", kind).part("media", file_part(file)?);
            Ok(request.query(&[("access_token", token.as_str()), ("type", kind)]).multipart(form))
        };
        self.with_token(request).await?["media_id"].required("media id")
    }

    pub async fn webhook(&self, address: &str, message: Value) -> GatewayResult<()> {
        into_result(JsonResponse::fetch(self.transport.http()?.post(address).json(&message)).await?).map(drop)
    }

    async fn with_token(&self, request: impl Fn(String) -> GatewayResult<RequestBuilder>) -> GatewayResult<Value> {
        let token = self.token().await?;
        let mut answer = JsonResponse::fetch(request(token)?).await?;
        let is_stale = answer.body["errcode"].as_i64().is_some_and(|code| OLD_STALE_TOKEN.contains(&code));
        if is_stale || answer.status == 401 || answer.body["code"] == "InvalidAuthentication" {
            self.token.forget().await;
            let token = self.token().await?;
            answer = JsonResponse::fetch(request(token)?).await?;
        }
        into_result(answer)
    }

    async fn log_in(&self, path: &str, credentials: Value) -> GatewayResult<Value> {
        let answer = JsonResponse::fetch(self.post(path)?.json(&credentials)).await?;
        let code = truncated(answer.body["code"].text(), 80);
        into_result(answer).map_err(|error| match error {
            GatewayError::Refused(_) | GatewayError::Setup(_) => {
                GatewayError::Setup(format!("DingTalk refuses this app ({code}); check app_id and the client secret"))
            }
            other => other,
        })
    }

    fn post(&self, path: &str) -> GatewayResult<RequestBuilder> {
        Ok(self.transport.http()?.post(format!("{}/v1.0/{path}", self.base)))
    }
}

/// A conversation's id is `cid` and at least 24 characters of Base64, while a staff id might be `cidney`.
fn is_group(chat: &str) -> bool {
    chat.strip_prefix("cid").is_some_and(|rest| rest.len() >= 24)
}

fn into_result(answer: JsonResponse) -> GatewayResult<Value> {
    let word = answer.body["code"].text();
    let code = answer.body["errcode"].as_i64().unwrap_or_default();
    let old_detail = || format!("{} (code {code})", truncated(answer.body["errmsg"].text(), 200));
    match code {
        _ if OLD_TOO_FAST.contains(&code) || TOO_FAST.iter().any(|sign| word.contains(sign)) => {
            Err(GatewayError::pause(answer.retry_after()))
        }
        _ if !answer.is_success() => Err(answer.to_error(&format!("{word} {}", answer.body["message"].text()))),
        0 => Ok(answer.body),
        -1 => Err(GatewayError::Temporary(old_detail())),
        _ => Err(GatewayError::Refused(old_detail())),
    }
}
