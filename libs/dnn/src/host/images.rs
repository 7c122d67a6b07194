//! Work on whole images, with channels in the lanes of vectors. A task has some channels of one image.
//! Tensors of f32 with channels last are used where they are, and others are copied.

use super::lines::{Lanes, Lines};
use super::run::Run;
use crate::{Blend, Element, Layout, Tensor};
use anywarp_core::{Result, Stream};
use pulp::{Arch, Simd};

/// A task's lanes are a multiple of the first, and at most the second unless it needs all channels.
const LANES: [usize; 2] = [16, 64];
/// The largest part of one image that a task takes. The kernels do what is larger.
const MOST_ELEMENTS: usize = 1 << 20;

/// An image's pixels in order, each with adjacent channels.
#[derive(Clone, Copy)]
pub struct Pixels {
    pub start: *mut f32,
    pub pitch: usize,
    pub lanes: usize,
}

impl Pixels {
    #[inline(always)]
    pub fn at<S: Simd>(self, pixel: usize, lane: usize) -> *mut S::f32s {
        self.start.wrapping_add(pixel * self.pitch + lane).cast()
    }

    /// # Safety
    /// They are pixels of the image.
    #[inline(always)]
    pub unsafe fn clear(self, pixels: std::ops::Range<usize>) {
        let together = if self.pitch == self.lanes { pixels.len().max(1) } else { 1 };
        for pixel in pixels.step_by(together) {
            // SAFETY: the caller's promise.
            unsafe { self.start.add(pixel * self.pitch).write_bytes(0, together * self.lanes) };
        }
    }
}

struct Image {
    first: Run<'static>,
    batch_step: i64,
    lines: Lines,
    pixels: usize,
    /// From one pixel to the next, if it can be used where it is.
    pitch: Option<usize>,
}

// SAFETY: its run has no reader of pairs.
unsafe impl Send for Image {}
// SAFETY: as above.
unsafe impl Sync for Image {}

impl Image {
    fn new(tensor: &Tensor, may_stay: bool) -> Self {
        let Layout { element, ref shape, ref strides } = tensor.layout;
        let step = strides[strides.len() - 1];
        let mut lines = Lines::adjacent(step as i64, shape[shape.len() - 1]);
        for axis in (2..shape.len() - 1).rev() {
            lines = lines.repeated((0..shape[axis]).map(|at| Some((at * strides[axis]) as i64)));
        }
        let is_dense =
            element == Element::F32 && strides[1] == 1 && shape[1].is_multiple_of(LANES[0]);
        let pitch = (may_stay && is_dense && lines.is_one_run()).then_some(step);
        let first = Run { element, address: tensor.address, step: strides[1] as i64, pairs: None };
        Self {
            first,
            batch_step: strides[0] as i64,
            lines,
            pixels: shape[2..].iter().product(),
            pitch,
        }
    }
}

pub struct Images<'a> {
    /// At most two. They have the result's batch, channels and type.
    pub inputs: &'a [&'a Tensor],
    pub result: &'a Tensor,
    pub blend: Blend,
    pub needs_all_channels: bool,
}

impl Images<'_> {
    /// `work` gets an image's number, its inputs, and its result, all of which it must write. Lanes past
    /// the channels are zero in the inputs. Returns whether the engine has taken the work.
    ///
    /// # Safety
    /// The tensors stay valid until the work has run.
    pub unsafe fn submit(
        self,
        stream: &Stream,
        work: impl Fn(usize, &[Pixels], Pixels, Arch) + Send + Sync + 'static,
    ) -> Result<bool> {
        let Some(chosen) = super::engine(stream)? else { return Ok(false) };
        let (engine, blend, layout) = (chosen.provider, self.blend, &self.result.layout);
        let (batch, channels) = (layout.shape[0], layout.shape[1]);
        let all = self.inputs.iter().chain([&self.result]);
        let pixels = all.map(|it| it.layout.count() / batch / channels).max().unwrap_or(1);
        let least =
            if self.needs_all_channels { channels.next_multiple_of(LANES[0]) } else { LANES[0] };
        if layout.element == Element::F64 || least * pixels > MOST_ELEMENTS {
            return Ok(false);
        }
        let mut images = Vec::from_iter(self.inputs.iter().map(|it| Image::new(it, true)));
        images.push(Image::new(self.result, blend == Blend::REPLACE));
        let is_wide = images.iter().all(|it| it.pitch.is_some())
            && batch * channels / LANES[1] >= engine.workers;
        let width = least.max(LANES[usize::from(is_wide)]);
        let (blocks, written) = (channels.div_ceil(width), self.inputs.len());

        let run = move |task: usize, rooms: &mut [super::Room; 3]| {
            let (number, channel, mut spare) = (task / blocks, task % blocks * width, Vec::new());
            let count = width.min(channels - channel);
            let lanes = count.next_multiple_of(LANES[0]);
            let lanes_of = |it: &Image| {
                let first =
                    it.first.moved(number as i64 * it.batch_step + channel as i64 * it.first.step);
                Lanes { first, count, pitch: lanes }
            };
            let mut all = [Pixels { start: std::ptr::null_mut(), pitch: lanes, lanes }; 3];
            for (at, (image, room)) in images.iter().zip(&mut *rooms).enumerate() {
                if let Some(pitch) = image.pitch {
                    (all[at].start, all[at].pitch) = (lanes_of(image).first.address as _, pitch);
                    continue;
                }
                let copy = room.of::<f32>(image.pixels * lanes);
                if at != written {
                    if count < lanes {
                        copy.fill(0.0);
                    }
                    // SAFETY: the caller's promise.
                    unsafe { image.lines.read(lanes_of(image), copy, &mut spare) };
                }
                all[at].start = copy.as_mut_ptr();
            }
            work(number, &all[..written], all[written], engine.arch);
            if let result @ Image { pitch: None, .. } = &images[written] {
                let copy = rooms[written].of::<f32>(result.pixels * lanes);
                // SAFETY: the caller's promise, and no two tasks write one element.
                unsafe { result.lines.write(lanes_of(result), copy, blend, &mut spare) };
            }
        };
        let elements = batch * channels.max(LANES[0]) * pixels;
        // SAFETY: the caller's promise.
        unsafe { super::submit(stream, &chosen, [batch * blocks, elements], run) }.map(|()| true)
    }
}
