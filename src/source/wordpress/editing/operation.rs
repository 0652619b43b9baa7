//! The operation of a built-in tool that writes.

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::Value;

use super::{apply::apply_plan, media::load_file, plan::Plan, preview::build_preview};
use crate::{
    catalog::{Context, Error, HandlerFuture, UploadParam},
    journal::Preview,
    protocol::Object,
    source::{
        interface::Operation,
        payload::OperationOutput,
        wordpress::{
            client::{Client, Site},
            tool::create_output,
        },
    },
};

pub type Planner = for<'a> fn(&'a Client, &'a Value) -> BoxFuture<'a, Result<Plan, Error>>;

pub struct WriteOperation {
    pub site: Arc<Site>,
    pub planner: Planner,
    /// If set, `run` loads the file that the plan uploads.
    pub upload_param: Option<UploadParam>,
}

impl Operation for WriteOperation {
    fn preview_change(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<Option<Preview>> {
        async move {
            let client = Client::connect(self.site.clone(), context, true).await?;
            let plan = (self.planner)(&client, &Object::clone(&arguments).into()).await?;
            build_preview(&client, plan).await.map(Some)
        }
        .boxed()
    }

    fn run(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        async move {
            let preview =
                context.get_preview().ok_or_else(|| Error::new("The change has no preview, so it was not made."))?;
            let plan = Plan::deserialize(&preview.state)?;
            let (file, _upload_permit) = match self.upload_param {
                Some(_) => Some(load_file(&self.site, &context, &Object::clone(&arguments).into()).await?).unzip(),
                None => (None, None),
            };
            let client = Client::connect(self.site.clone(), context.clone(), true).await?;
            Ok(create_output(&self.site, &context, &apply_plan(&client, plan, file).await?))
        }
        .boxed()
    }

    fn get_upload_param(&self) -> Option<UploadParam> {
        self.upload_param.clone()
    }
}
