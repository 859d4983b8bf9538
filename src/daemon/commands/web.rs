//! `web`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::handler::Handler;
use crate::api::{WebLink, call};
use crate::daemon::tasks::WebPublisher;
use crate::trust::{random_secret, save_web_token};
use crate::web::Web;

/// Gives out the link to the web page, and makes its token.
pub struct WebLinks {
    pub state_dir: PathBuf,
    pub web: Arc<Web>,
    pub publisher: Arc<WebPublisher>,
    pub making_token: Mutex<()>,
}

impl Handler<call::Web> for WebLinks {
    async fn handle(&self, call: call::Web) -> Result<WebLink> {
        let token = block_in_place(|| -> Result<String> {
            let _one_at_a_time = self.making_token.lock();
            if let Some(token) = self.web.token().filter(|_| !call.new_token) {
                return Ok(token);
            }
            let token = random_secret().context("the kernel gives no random numbers")?;
            save_web_token(&self.state_dir, &token)?;
            self.web.set_token(token.clone());
            Ok(token)
        })?;
        // This fails while another program has the port, which would be sent the token.
        let url = self.publisher.serve_web().await?;
        let url = url.context("the web page is off; remove `web: false` from `services`")?;
        Ok(WebLink {
            link: format!("{url}/#token={token}"),
            url,
            token,
        })
    }
}
