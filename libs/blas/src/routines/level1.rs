//! Routines on vectors. A length of zero or less is no error, and there is then nothing to do.

use crate::call::{Job, Scalar};
use crate::kernel::elementwise::{Rotation, Term, combine, exchange, rotate};
use crate::kernel::reduce::{self, Reduction};
use crate::view::View;
use crate::{Element, Factor};
use anywarp_core::{Result, fail};

impl Job<'_> {
    /// Checks the types of a routine that computes with elements `x` and has these scalars.
    pub(crate) fn check_scalars(
        &self,
        x: Element,
        scalars: &[Scalar],
        allowed: &[Element],
    ) -> Result<()> {
        let compute = self.call.compute;
        if matches!(x.real(), Element::I8 | Element::I32)
            || compute.real() != x.accumulator().real()
        {
            fail!(NotSupported, "cuBLAS does not compute on {x:?} in {compute:?}");
        }
        match scalars.iter().find(|scalar| !allowed.contains(&scalar.element)) {
            Some(Scalar { element, .. }) => {
                fail!(
                    NotSupported,
                    "cuBLAS has no such routine on {x:?} with a scalar of {element:?}"
                )
            }
            None => Ok(()),
        }
    }

    /// `None` if they are empty.
    fn x_and_y(&self) -> Result<Option<[View; 2]>> {
        let (call, length) = (&self.call, self.call.n.max(0) as usize);
        let (x, y) = (call.x.vector("x", length, 1), call.y.vector("y", length, 1));
        if x.element != y.element {
            fail!(NotSupported, "x is of {:?}, but y is of {:?}", x.element, y.element);
        }
        Ok(if length == 0 { None } else { Some([x.located()?, y.located()?]) })
    }

    /// A lone vector also counts as empty unless its increment is positive.
    fn x_alone(&self) -> Result<Option<View>> {
        let (n, x) = (self.call.n, self.call.x);
        (n > 0 && x.step > 0).then(|| x.vector("x", n as usize, 1).located()).transpose()
    }

    pub fn copy(&self) -> Result<()> {
        self.x_and_y()?.map_or(Ok(()), |[x, y]| exchange(self.stream, x, y, false))
    }

    pub fn swap(&self) -> Result<()> {
        self.x_and_y()?.map_or(Ok(()), |[x, y]| exchange(self.stream, x, y, true))
    }

    pub fn scal(&self) -> Result<()> {
        let element = self.call.x.element;
        let allowed = [element.accumulator(), element.accumulator().real()];
        self.check_scalars(element, &self.call.scalars[..1], &allowed)?;
        let Some(x) = self.x_alone()? else { return Ok(()) };
        combine(self.stream, x, Term::Multiplied(self.alpha()?, x), None)
    }

    pub fn axpy(&self) -> Result<()> {
        let element = self.call.x.element;
        self.check_scalars(element, &self.call.scalars[..1], &[element.accumulator()])?;
        let Some([x, y]) = self.x_and_y()? else { return Ok(()) };
        combine(self.stream, y, Term::Scaled(self.alpha()?, x), Some((Factor::ONE, y)))
    }

    pub fn rot(&self) -> Result<()> {
        let (element, [cosine, sine, ..]) = (self.call.x.element, self.call.scalars);
        self.check_scalars(element, &[cosine, sine], &[element, element.real()])?;
        let Some(vectors) = self.x_and_y()? else { return Ok(()) };
        let (cosine, sine) = (self.factor("c", cosine.real())?, self.factor("s", sine)?);
        rotate(self.stream, vectors, Rotation::Givens { cosine, sine })
    }

    pub fn rotm(&self) -> Result<()> {
        let (element, [param, ..]) = (self.call.x.element, self.call.scalars);
        self.check_scalars(element, &[param], &real_only(element)?)?;
        let Some(vectors) = self.x_and_y()? else { return Ok(()) };
        rotate(self.stream, vectors, Rotation::Modified(self.factors("param", param)?))
    }

    pub fn dot(&self, conjugates_x: bool) -> Result<()> {
        let (element, [result, ..]) = (self.call.x.element, self.call.scalars);
        self.check_scalars(element, &[result], &[element])?;
        let vectors = self.x_and_y()?.map(|[x, y]| [x.conjugated_if(conjugates_x), y]);
        self.reduce(Reduction::Dot, vectors, result, element.bytes())
    }

    /// `nrm2` or `asum`.
    pub fn measure(&self, kind: Reduction) -> Result<()> {
        let (element, [result, ..]) = (self.call.x.element, self.call.scalars);
        self.check_scalars(element, &[result], &[element.real()])?;
        self.reduce(kind, self.x_alone()?.map(|x| [x, x]), result, result.element.bytes())
    }

    /// `amax` or `amin`.
    pub fn search(&self, kind: Reduction) -> Result<()> {
        let element = self.call.x.element;
        if matches!(element.real(), Element::I8 | Element::I32) {
            fail!(NotSupported, "cuBLAS does not search a vector of {element:?}");
        }
        let bytes = self.call.index_bytes;
        // Only its alignment matters.
        let element = if bytes == 8 { Element::F64 } else { Element::I32 };
        let result = Scalar { element, ..self.call.scalars[0] };
        self.reduce(kind, self.x_alone()?.map(|x| [x, x]), result, bytes)
    }

    /// Without vectors the result is zero.
    fn reduce(
        &self,
        kind: Reduction,
        vectors: Option<[View; 2]>,
        result: Scalar,
        bytes: usize,
    ) -> Result<()> {
        // NVIDIA's library only notices when it copies the result.
        if result.address == 0 && !self.call.scalars_on_device {
            fail!(MapFailed, "result is null");
        }
        let (stream, address) = (self.stream, self.find("result", result, bytes)?);
        match (vectors, self.call.scalars_on_device) {
            (Some(vectors), true) => {
                reduce::launch(stream, kind, vectors, [address as usize, bytes], None)
            }
            (Some(vectors), false) => {
                stream.forbid_capture("a result in host memory (CUBLAS_POINTER_MODE_HOST)")?;
                stream.with_scratch(reduce::SCRATCH_BYTES, address, |scratch| {
                    let waiting = scratch + reduce::RESULT_OFFSET;
                    reduce::launch(
                        stream,
                        kind,
                        vectors,
                        [waiting as usize, bytes],
                        Some(scratch),
                    )?;
                    stream.synchronize()?;
                    // SAFETY: the kernel has finished, and the job vouches for the result.
                    unsafe { (address as *mut u8).copy_from(waiting as *const u8, bytes) };
                    Ok(())
                })
            }
            // SAFETY: the job vouches for the result.
            (None, true) => unsafe { stream.fill_with_zeros(result.address, bytes) },
            (None, false) => {
                // SAFETY: the job vouches for the result.
                unsafe { (address as *mut u8).write_bytes(0, bytes) };
                Ok(())
            }
        }
    }
}

/// The one type that the scalars of a modified rotation may have.
pub fn real_only(element: Element) -> Result<[Element; 1]> {
    if element.is_complex() {
        fail!(NotSupported, "cuBLAS has no modified rotation of {element:?}");
    }
    Ok([element])
}
