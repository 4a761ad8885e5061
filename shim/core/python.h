// The calling thread's Python frames, read without the GIL. They cannot change while that thread is in a CUDA call.
#pragma once

#include "shim/core/python_layout.h"
#include "shim/format/calls.h"
#include "shim/writer/record.h"

namespace cudatrace::shim {

// Looks for an interpreter, if libraries have been loaded since the last look.
void find_python();

// Runs `use` if an interpreter of a known version is running. Its library stays loaded meanwhile.
void if_python_runs(FunctionRef<const PythonLayout&, const LoadedElf&> use);

// The ID of the PythonCode record with these names; 0 when there is no room for one.
format::Id python_code_named(const format::PythonString& path, const format::PythonString& name);

// Whether a native frame is the interpreter's main loop, below which the Python frames say more than the native ones.
bool is_in_python_interpreter(uint64_t return_address);

// The stack that has this thread's Python frames after those of `native`; `native` itself when it has none.
format::Id add_python_frames(format::Id native, bool for_failure);

// The same if it has been seen before, and otherwise 0.
format::Id cached_python_stack(format::Id native);

inline constexpr size_t kMostPythonFrames = 96;

// For each frame, the address of its format::PythonCode and its line.
using SavedPythonFrames = Words<2 * kMostPythonFrames>;
void save_python_frames(SavedPythonFrames& saved);
format::Id restore_python_frames(format::Id native, const SavedPythonFrames& saved);

}  // namespace cudatrace::shim
