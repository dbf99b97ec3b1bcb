//! Joining a handler to its path, its guard and its place in the OpenAPI document.

use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::OperationHandler;
use aide::{OperationInput, OperationOutput};
use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::failure::Failure;
use super::guard::{Access, Rules, UnreadFields, guard};
use super::openapi::{self, Responses};
use super::state::Api;
use super::threads::Work;

pub struct Route {
    pub method: Method,
    pub summary: &'static str,
    pub rules: Rules,
    /// Adds what the handler's extractors take to an operation.
    pub describe_request: fn(&mut GenContext, &mut Operation),
    /// Gives what the handler's return type answers with.
    pub describe_responses: fn(&mut GenContext, &mut Operation) -> Responses,
    handler: MethodRouter<Api>,
}

impl Route {
    /// A route for the owner. Only a GET is expected not to write.
    pub fn new<H, Extractors, Input, Output>(
        method: Method,
        path: &'static str,
        handler: H,
        summary: &'static str,
    ) -> Self
    where
        H: Handler<Extractors, Api> + OperationHandler<Input, Output>,
        Extractors: 'static,
        Input: OperationInput,
        Output: OperationOutput,
    {
        let filter = MethodFilter::try_from(method.clone()).expect("routes use standard methods");
        let work = if method == Method::GET { Work::Reads } else { Work::Writes };
        let unread_fields =
            if openapi::takes_fields(Input::operation_input) { UnreadFields::LetThrough } else { UnreadFields::Refuse };
        Self {
            method,
            summary,
            rules: Rules { path, access: Access::Owner, work, unread_fields },
            describe_request: Input::operation_input,
            describe_responses: Output::inferred_responses,
            handler: on(filter, handler),
        }
    }

    pub fn open_to(mut self, access: Access) -> Self {
        self.rules.access = access;
        self
    }

    /// For a route that takes no fields, but whose clients add some of their own.
    pub fn ignoring_fields(mut self) -> Self {
        self.rules.unread_fields = UnreadFields::LetThrough;
        self
    }

    /// For a POST that writes nothing, and so need not queue behind those that do.
    pub fn never_writing(mut self) -> Self {
        self.rules.work = Work::Reads;
        self
    }
}

/// Every request passes the guard, even one that matches no route.
pub fn router(api: Api, routes: Vec<Route>) -> Router {
    let guarded = |rules: Rules| from_fn_with_state((api.clone(), rules), guard);
    let mut router = Router::new();
    for route in routes {
        router = router.route(route.rules.path, route.handler.route_layer(guarded(route.rules)));
    }
    router
        .fallback(unknown_path.layer(guarded(Rules::NO_ROUTE)))
        .method_not_allowed_fallback(unknown_method.layer(guarded(Rules::NO_ROUTE)))
        .with_state(api)
}

async fn unknown_path(method: Method, uri: Uri) -> Failure {
    no_such_route(StatusCode::NOT_FOUND, &method, &uri)
}

async fn unknown_method(method: Method, uri: Uri) -> Failure {
    no_such_route(StatusCode::METHOD_NOT_ALLOWED, &method, &uri)
}

fn no_such_route(status: StatusCode, method: &Method, uri: &Uri) -> Failure {
    Failure::new(status, format!("there is no `{method} {}`; /openapi.json lists the routes", uri.path()))
}
