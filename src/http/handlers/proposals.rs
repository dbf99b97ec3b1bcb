//! The changes to skills, memory and habits that wait for the owner.

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::home::OpenHome;
use crate::http::extract::{Flag, Json, Path, Query};
use crate::http::failure::Result;
use crate::runtime::services::memory::tell_provider_in_background;
use crate::runtime::services::proposals::{Approved, Detail, ProposalView, Proposals, ProposedText};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposalsQuery {
    /// Leave the diffs and evidence of changes to skills empty
    #[serde(default)]
    brief: Flag,
}

pub async fn list(
    State(home): State<OpenHome>,
    Query(query): Query<ProposalsQuery>,
) -> Result<Json<Vec<ProposalView>>> {
    let detail = if query.brief.0 { Detail::Outline } else { Detail::Full };
    let proposals = Proposals::new(&home, None);
    let views = proposals.list(detail)?.into_iter().map(|proposal| proposals.view(proposal));
    Ok(Json(views.collect::<Result<_, _>>()?))
}

pub async fn show(State(home): State<OpenHome>, Path(id): Path<String>) -> Result<Json<ProposalView>> {
    let proposals = Proposals::new(&home, None);
    Ok(Json(proposals.view(proposals.find(&id, Detail::Full)?)?))
}

pub async fn text(State(home): State<OpenHome>, Path(id): Path<String>) -> Result<Json<ProposedText>> {
    let proposals = Proposals::new(&home, None);
    Ok(Json(proposals.text(&proposals.find(&id, Detail::Outline)?)?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// A text to use in place of the proposed one
    text: Option<String>,
    /// Refuse with 409 unless the skill is still at this revision
    revision: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Decided {
    id: String,
    status: ProposalStatus,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ProposalStatus {
    Approved,
    Rejected,
}

pub async fn approve(
    State(home): State<OpenHome>,
    Path(id): Path<String>,
    Json(approval): Json<Approval>,
) -> Result<Json<Decided>> {
    let edited = approval.text.as_deref().map(|text| home.config.secrets.mask(text));
    let proposals = Proposals::new(&home, None);
    let proposal = proposals.find(&id, Detail::Outline)?;
    proposals.check_seen(&proposal, approval.revision)?;
    if let Approved::Memory = proposals.approve(&proposal, edited.as_deref())? {
        tell_provider_in_background(&home);
    }
    Ok(Json(Decided { id, status: ProposalStatus::Approved }))
}

pub async fn reject(State(home): State<OpenHome>, Path(id): Path<String>) -> Result<Json<Decided>> {
    let proposals = Proposals::new(&home, None);
    proposals.reject(&proposals.find(&id, Detail::Outline)?)?;
    Ok(Json(Decided { id, status: ProposalStatus::Rejected }))
}
