#pragma once

// Keeps the serving process's resident memory close to what it is using. These do nothing where the
// C library is not glibc.
namespace lockstep {

// Call it once, before threads start.
void ConfigureHeap();

// Returns the heap's free pages to the system. It takes milliseconds, so it is for after work that
// has freed tens of MiB.
void TrimHeap();

}  // namespace lockstep
