//! An allocator that puts large blocks, such as long messages, on transparent huge pages.
//!
//! Fresh memory costs a page fault for each 4 KiB, which is a third of the time that a large result
//! takes. Keeping such a block for the next message would spare that too, but not give it back.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

const MIN_LARGE_BYTES: usize = 1 << 20;
/// The kernel aligns a mapping to this size if its length is a multiple of it.
const HUGE_PAGE_BYTES: usize = 2 << 20;
const MIN_PAGE_BYTES: usize = 4 << 10;

/// Gives each large block a mapping of its own, and leaves the rest to the C library.
pub struct HugePageAllocator;

/// The length of the block's mapping, if it has one.
fn mapped_length(size: usize, align: usize) -> Option<usize> {
    (size >= MIN_LARGE_BYTES && align <= MIN_PAGE_BYTES)
        .then(|| size.next_multiple_of(HUGE_PAGE_BYTES))
}

fn or_null(mapping: *mut libc::c_void) -> *mut u8 {
    if mapping == libc::MAP_FAILED { null_mut() } else { mapping.cast() }
}

/// Zeroed memory, or null.
#[cold]
fn map(length: usize) -> *mut u8 {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping, at an address of the kernel's choice, overlaps nothing.
    let block = or_null(unsafe { libc::mmap(null_mut(), length, access, flags, -1, 0) });
    if !block.is_null() {
        // SAFETY: this advice changes no content.
        let _only_slower_without =
            unsafe { libc::madvise(block.cast(), length, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: a block's layout alone decides whether it is a mapping or `System`'s, so each is returned
// where it came from. A mapping is at least as long and as aligned as its layout asks.
//
// No method is inlined, since its test would be repeated wherever the program allocates.
unsafe impl GlobalAlloc for HugePageAllocator {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match mapped_length(layout.size(), layout.align()) {
            Some(length) => map(length),
            // SAFETY: the caller makes the same promises.
            None => unsafe { System.alloc(layout) },
        }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match mapped_length(layout.size(), layout.align()) {
            Some(length) => map(length),
            // SAFETY: the caller makes the same promises.
            None => unsafe { System.alloc_zeroed(layout) },
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match mapped_length(layout.size(), layout.align()) {
            // SAFETY: it is a whole mapping of that length, and the caller is done with it.
            Some(length) => _ = unsafe { libc::munmap(block.cast(), length) },
            // SAFETY: it came from `System`, with this layout.
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match [layout.size(), size].map(|size| mapped_length(size, layout.align())) {
            // SAFETY: it came from `System`, and the caller makes the same promises.
            [None, None] => unsafe { System.realloc(block, layout, size) },
            // SAFETY: it is a whole mapping of the old length, which stays as it is on failure.
            [Some(old), Some(new)] => unsafe {
                or_null(libc::mremap(block.cast(), old, new, libc::MREMAP_MAYMOVE))
            },
            // SAFETY: the caller promises that `size` makes a layout. The two blocks are apart, and
            // each has room for what is copied.
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: HugePageAllocator = HugePageAllocator;

    #[test]
    fn a_block_keeps_its_bytes_between_any_two_sizes() {
        let sizes = [9, MIN_LARGE_BYTES - 1, MIN_LARGE_BYTES, HUGE_PAGE_BYTES + 1, 9 << 20];
        let pattern = b"0123456".repeat((9 << 20) / 7 + 1);
        for (from, to) in sizes.into_iter().flat_map(|from| sizes.map(|to| (from, to))) {
            let mut block = pattern[..from].to_vec();
            block.reserve_exact(to.saturating_sub(from));
            block.extend_from_slice(&pattern[from.min(to)..to]);
            block.truncate(to);
            block.shrink_to_fit();
            assert!(block == pattern[..to], "{from} to {to}");
            drop(block);
            assert_eq!(vec![0u8; to][to - 9..], [0; 9]);
        }
    }

    #[test]
    fn more_than_the_machine_can_map_is_an_error_and_loses_nothing() {
        for size in [9, MIN_LARGE_BYTES] {
            let mut block = vec![7u8; size];
            assert!(block.try_reserve_exact(1 << 62).is_err());
            assert_eq!(std::hint::black_box(block)[size - 1], 7);
        }
    }
}
