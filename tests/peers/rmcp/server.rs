use std::sync::Arc;

use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rmcp::model::*;
use rmcp::service::{RequestContext, RoleServer};
use rmcp::transport::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{ErrorData, ServerHandler, ServiceExt};
use serde_json::{from_value, json, to_value};

use crate::Outcome;

struct Greeter;

impl ServerHandler for Greeter {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema =
            json!({ "type": "object", "properties": { "greeting": { "type": "string" } } });
        let tool = from_value(json!({ "name": "greet", "inputSchema": schema })).unwrap();
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let revision = context.protocol_version().unwrap();
        let schema = json!({ "type": "object", "properties": { "name": { "type": "string" } } });
        let form = json!({ "mode": "form", "message": "Who?", "requestedSchema": schema });
        let question = ElicitRequest::new(from_value(form).unwrap());
        let answer = if revision != ProtocolVersion::V_2026_07_28 {
            let answer = context.peer.send_request(question.into()).await;
            to_value(answer.map_err(|e| ErrorData::internal_error(e.to_string(), None))?).unwrap()
        } else if let Some(answers) = &call.input_responses {
            assert_eq!(call.request_state.as_deref(), Some("asked"));
            answers["who"].clone()
        } else {
            let requests = [("who".into(), InputRequest::Elicitation(question))].into();
            return Ok(InputRequiredResult::new(Some(requests), Some("asked".into())).into());
        };
        let arguments = call.arguments.unwrap();
        let greeting = arguments["greeting"].as_str().unwrap();
        let name = answer["content"]["name"].as_str().unwrap();
        let text = format!("{greeting}, {name}, in {revision}");
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}

pub async fn run(transport: &str) -> Outcome {
    if transport == "stdio" {
        Greeter.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    }
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Greeter), sessions, Default::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service));
    }
}
