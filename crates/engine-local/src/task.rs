//! The process that a launch stands for.

use std::{env, io, path::PathBuf};

use keirin_model::{
    Origin, Program, RunId,
    engine::{Launch, forget_task_variables},
};

use crate::{LocalEngine, cgroup::Enforcement, protocol::Template, secret_files};

impl LocalEngine {
    /// What it has in common with the job's other tasks.
    fn template(&self, launch: &Launch) -> Template {
        let (job, spec) = (&launch.job, launch.spec());
        let Origin { folder, mut env, umask, .. } = job.origin.clone().unwrap_or_else(|| {
            let basics = ["PATH", "HOME", "USER", "LANG"].map(|name| Some((name.to_owned(), env::var(name).ok()?)));
            Origin::new(env::var("HOME").unwrap_or_default(), basics.into_iter().flatten().collect())
        });
        let folder = match &launch.volumes {
            Some(volumes) => self.volume_folder(volumes),
            None => ["/", &folder, &spec.workdir].iter().collect::<PathBuf>().components().collect(),
        };
        forget_task_variables(&mut env);
        env.retain(|name, _| !self.gpus.conflicting_variables().contains(&name.as_str()));
        env.insert("PWD".to_owned(), folder.display().to_string());
        env.extend(spec.env.clone());
        let argv = spec.command.iter().flat_map(|command| command.argv()).map(str::to_owned).collect();
        Template { argv, folder, env, umask, ..Template::default() }
    }

    /// The same, held to the CPU and memory that its job names.
    pub(crate) fn limited_template(&self, launch: &Launch, enforcement: &Enforcement) -> Template {
        let named = launch.spec().resources;
        let memory = named.memory.map(|memory| memory.0).filter(|&bytes| bytes > 0);
        Template { limits: enforcement.limits(named.cpu.map(|cpu| cpu.0), memory), ..self.template(launch) }
    }

    /// Adds how the runner is to keep its output and to stop it.
    pub(crate) fn with_care_of(&self, launch: &Launch, template: Template) -> Template {
        Template {
            output_limit: Some(self.logs.limit),
            attached: launch.job.origin.as_ref().is_some_and(|origin| origin.attached),
            kill_grace: Some(launch.job.spec.kill_grace),
            ..template
        }
    }

    /// Where a run keeps what only some runs have: a container, or secrets.
    pub(crate) fn run_folder(&self, run: RunId) -> PathBuf {
        self.folder.join("runs").join(self.cluster.run_name(run))
    }

    /// Makes all that must be there before it starts. Gives its template if it is a container.
    pub(crate) fn prepare(&self, launch: &Launch, gpus: &[String]) -> io::Result<Option<Template>> {
        launch.volumes.iter().try_for_each(|volumes| self.make_volumes(volumes))?;
        if let Some(image) = &launch.spec().image {
            return self.container(launch, image, gpus).map(Some);
        }
        for (how, value) in launch.secrets() {
            let Some(link) = how.file.as_ref().map(|file| self.template(launch).folder.join(file)) else { continue };
            secret_files::provide(
                &self.secrets,
                &self.run_folder(launch.run),
                &link,
                &format!("{}/{}", launch.job.spec.pool, how.name),
                value,
            )?;
        }
        Ok(None)
    }

    /// How its health check's command is run.
    pub(crate) fn check_template(&self, launch: &Launch, command: &Program, gpus: &[String]) -> Template {
        if launch.spec().image.is_some() {
            return self.in_container(launch.run, launch.in_container(Some(command)).1);
        }
        let mut template =
            Template { argv: command.argv().into_iter().map(str::to_owned).collect(), ..self.template(launch) };
        template.env.extend(self.variables(launch, gpus));
        template
    }

    /// What is this run's own.
    pub(crate) fn variables(&self, launch: &Launch, gpus: &[String]) -> Vec<(String, String)> {
        let mut variables = launch.variables();
        variables.extend(launch.secrets().filter_map(|(how, value)| Some((how.env.clone()?, value.to_owned()))));
        variables.extend(self.gpus.variable(gpus));
        variables
    }
}
