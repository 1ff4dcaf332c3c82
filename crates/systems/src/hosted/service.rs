//! A hosted service as a [`System`]: checks its options, and picks its adapter.

use memsweep_domain::model::Options;
use memsweep_domain::plan::Access;
use memsweep_domain::{BadInput, Failure};

use super::adapter::Adapter;
use super::config::{SessionIn, Settings};
use super::driver::Hosted;
use crate::options;
use crate::system::{About, Backend, Configured, System};

pub(crate) struct Service {
    pub(super) name: &'static str,
    pub(super) summary: &'static str,
    pub(super) adapter: &'static dyn Adapter,
    /// Replaces `adapter` under the option of this name, if its own server has another API.
    pub(super) self_hosted: Option<&'static dyn Adapter>,
}

impl System for Service {
    fn about(&self) -> About {
        let Self { name, summary, adapter, self_hosted } = *self;
        let (can, self_hosted) = (adapter.spec().can, self_hosted.map(|it| it.spec().can));
        About { hosted: true, can, self_hosted, ..About::local(name, summary, Access::Ranked) }
    }

    fn configure(&self, given: &Options) -> Result<Configured, BadInput> {
        let mut settings: Settings = options::parse(given)?;
        settings.session_in = match (self.adapter.spec().has_runs, settings.session_in) {
            (false, Some(_)) => {
                return Err(BadInput::new(format!("`{}` takes no `session_in`", self.name)));
            }
            (false, None) | (true, Some(SessionIn::RunId)) => None,
            (true, _) => Some(SessionIn::Metadata),
        };
        let mut routes = ["add_path", "search_path", "auth"].into_iter();
        if let Some(key) =
            routes.find(|key| given.contains_key(*key) && !self.adapter.spec().has_own_routes)
        {
            return Err(BadInput::new(format!("`{}` takes no `{key}`", self.name)));
        }
        if settings.self_hosted && self.self_hosted.is_none() {
            let name = self.name;
            let error = BadInput::new(format!("`{name}` has no other API for self-hosting"));
            let hint =
                format!("to reach a server of your own, give [providers.{name}] its `base_url`");
            return Err(error.hint(hint));
        }
        if let Some(field) = settings.reserved_field() {
            return Err(BadInput::new(format!("no option can replace `{field}` in a request")));
        }
        let provider = settings.provider.as_deref().unwrap_or(self.name).to_lowercase();
        Ok(Configured {
            write_options: options::to_map(&settings),
            service: Some((provider, settings.self_hosted)),
            read_options: settings.search,
            ..Configured::default()
        })
    }

    fn backend(&'static self, write_options: &Options) -> Result<Backend, Failure> {
        let settings: Settings = options::from_map(write_options)?;
        let adapter = self.self_hosted.filter(|_| settings.self_hosted).unwrap_or(self.adapter);
        Ok(Backend::Hosted(Hosted { adapter, settings }))
    }
}
