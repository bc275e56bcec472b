//! Functions that the verifier checks once, for any arguments.
//!
//! It checks an ordinary function again for every way of reaching it, which multiplies until
//! loading takes seconds or fails. A global function is checked alone, but only numbers and
//! pointers that may be null can cross into it, and the memory behind those must have no padding.

use super::Untyped;

/// What can be passed to a global function.
pub trait Crossing: Sized {
    type Raw;
    fn leave(self) -> Self::Raw;
    fn arrive(raw: Self::Raw) -> Option<Self>;
}

macro_rules! crossing {
    ($([$($generics:tt)*] $kind:ty => $raw:ty, $leave:expr, $arrive:expr;)+) => {
        $(impl<$($generics)*> Crossing for $kind {
            type Raw = $raw;

            #[inline(always)]
            fn leave(self) -> $raw {
                $leave(self)
            }

            #[inline(always)]
            fn arrive(raw: $raw) -> Option<Self> {
                $arrive(raw)
            }
        })+
    };
}

crossing! {
    [] u32 => u32, u32::from, Some;
    [] u64 => u64, u64::from, Some;
    [T] Untyped<T> => u64, Untyped::address, |address| Some(Untyped::at(address));
    // SAFETY: the pointer is the reference that the caller gave to `leave`.
    ['a, T] &'a T => *const T, core::ptr::from_ref, |raw: *const T| unsafe { raw.as_ref() };
    // SAFETY: likewise.
    ['a, T] &'a mut T => *mut T, core::ptr::from_mut, |raw: *mut T| unsafe { raw.as_mut() };
}

/// Defines a global function, and a wrapper with the same signature. It returns a `u32`.
macro_rules! verified_once {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($argument:ident: $kind:ty),+ $(,)?) -> u32 $body:block) => {
        $(#[$meta])*
        #[inline(always)]
        $vis fn $name($($argument: $kind),+) -> u32 {
            use $crate::kernel::Crossing;

            #[expect(unsafe_code, reason = "only an exported function is global")]
            #[unsafe(no_mangle)]
            #[inline(never)]
            extern "C" fn $name($($argument: <$kind as Crossing>::Raw),+) -> u64 {
                #[inline(always)]
                fn body($($argument: $kind),+) -> u32 $body

                $(let Some($argument) = <$kind as Crossing>::arrive($argument) else { return 0 };)+
                body($($argument),+).into()
            }

            // The verifier knows nothing of the result, so the compiler must not either.
            $crate::kernel::opaque($name($($argument.leave()),+)) as u32
        }
    };
}
pub(crate) use verified_once;
