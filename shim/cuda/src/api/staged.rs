//! The launch calls from before `cuLaunchKernel`.

use crate::entry::In;
use anywarp_runtime::module::{Arguments, Function};
use anywarp_runtime::{DefaultStream, Handle, Result, Stream, submit};

// Negative numbers arrive as huge ones, which the same checks refuse.
fn set_param(function: Handle, offset: u32, value: &[u8]) -> Result<()> {
    Function::get(function)?.stage(|launch| launch.set_param(offset as usize, value))
}

fn launch(function: Handle, [x, y]: [u32; 2], stream: Handle) -> Result<()> {
    let stream = Stream::resolve(stream, DefaultStream::Legacy)?;
    let function = Function::get(function)?;
    let (shape, params) = function.staged([x, y, 1]);
    // SAFETY: the program vouches for its arguments and its kernel.
    unsafe { submit::launch(function.handle, shape, Arguments::Packed(&params), &stream) }
}

entry_points! {
    fn cuFuncSetBlockShape(function: Handle, x: u32, y: u32, z: u32) {
        Function::get(function)?.stage(|launch| launch.set_block([x, y, z]))
    }

    fn cuFuncSetSharedSize(function: Handle, bytes: u32) {
        Function::get(function)?.stage(|launch| launch.set_shared_bytes(bytes))
    }

    fn cuParamSetSize(function: Handle, bytes: u32) {
        Function::get(function)?.stage(|launch| launch.set_param_bytes(bytes as usize))
    }

    fn cuParamSeti(function: Handle, offset: u32, value: u32) {
        set_param(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetf(function: Handle, offset: u32, value: f32) {
        set_param(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetv(function: Handle, offset: u32, value: In<u8>, bytes: u32) {
        set_param(function, offset, value.array(bytes)?)
    }

    fn cuLaunch(function: Handle) {
        launch(function, [1, 1], 0)
    }

    fn cuLaunchGrid(function: Handle, width: u32, height: u32) {
        launch(function, [width, height], 0)
    }

    fn cuLaunchGridAsync(function: Handle, width: u32, height: u32, stream: Handle) {
        launch(function, [width, height], stream)
    }
}
