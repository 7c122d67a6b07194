//! The functions that are implemented. The build script reads their names from this folder.

mod execution;
mod library;
mod planning;
mod settings;
