//! Reads Kubernetes objects from files, folders and standard input.

mod document;
mod field;
mod kinds;
mod object;
mod packed;
mod text;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use self::{document::Document, object::Finder};
pub(super) use self::{field::Field, object::Object, packed::Packed};

/// The objects of all the files, in order, in a form that takes little memory.
pub(super) fn read_packed(paths: &[PathBuf]) -> anyhow::Result<Vec<Packed>> {
    let mut objects = Vec::new();
    read_each(paths, |_, document| document, &mut |object| objects.push(Packed::of(&object)))?;
    Ok(objects)
}

/// Given a file's name and one of its documents, may wrap a document that is not a Kubernetes object in one.
type Adapter = fn(&str, Value) -> Value;

/// The objects of all the files, in order.
pub(crate) fn read_with(paths: &[PathBuf], adapt: Adapter) -> anyhow::Result<Vec<Object>> {
    let mut objects = Vec::new();
    read_each(paths, adapt, &mut |object| objects.push(object))?;
    Ok(objects)
}

fn read_each(paths: &[PathBuf], adapt: Adapter, take: &mut dyn FnMut(Object)) -> anyhow::Result<()> {
    let mut finder = Finder { file: "".into(), take, objects: 0, lists: 0 };
    for path in paths {
        let before = finder.objects + finder.lists;
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        if is_stdin {
            read_text(&name, text::read(std::io::stdin().lock(), 0), adapt, &mut finder)?;
        } else if path.is_dir() {
            manifests_in(path)?.iter().try_for_each(|file| read_file(file, adapt, &mut finder))?;
        } else {
            read_file(path, adapt, &mut finder)?;
        }
        // An empty List is valid input. No input at all more likely comes from a command that failed.
        ensure!(finder.objects + finder.lists > before, "{name}: there is no Kubernetes object in it");
    }
    Ok(())
}

/// The YAML and JSON files at any depth, sorted by name. Hidden files and folders are skipped.
fn manifests_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_shown =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
    };
    let mut files = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                files.push(entry.into_path())
            }
            // A link that loops or dangles matters only if it was to be read.
            Err(error)
                if error.loop_ancestor().is_none()
                    && error.path().is_none_or(|it| is_manifest(it) || it.is_dir()) =>
            {
                anyhow::bail!("{error}")
            }
            _ => {}
        }
    }
    Ok(files)
}

fn read_file(path: &Path, adapt: Adapter, finder: &mut Finder<'_>) -> anyhow::Result<()> {
    let text =
        File::open(path).map_err(Into::into).and_then(|file| text::read(&file, file.metadata()?.len()));
    read_text(&path.display().to_string(), text, adapt, finder)
}

fn read_text(
    name: &str,
    text: anyhow::Result<String>,
    adapt: Adapter,
    finder: &mut Finder<'_>,
) -> anyhow::Result<()> {
    let documents = text.and_then(|text| document::parse(&text)).with_context(|| name.to_owned())?;
    let is_kustomization = name.rsplit('/').next().is_some_and(|file| file.starts_with("kustomization."));
    let only_lists =
        |field: &String| ["apiVersion", "kind", "metadata", "resources"].contains(&field.as_str());
    finder.file = name.into();
    for Document { outline, items } in documents {
        let outline = outline.value();
        ensure!(
            !is_kustomization || outline.as_object().is_none_or(|fields| fields.keys().all(only_lists)),
            "{name}: it changes the files that it lists: pipe `kustomize build` into `-f -`"
        );
        finder.add_document(adapt(name, outline), items)?;
    }
    Ok(())
}
