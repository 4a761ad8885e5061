// How to get code for a GPU, in the terms of whatever owns the code.
#pragma once

#include "analyzer/causes/rule.h"
#include "analyzer/model/code/failed_code.h"

namespace cudatrace {

// "a build of qiskit_aer_gpu", "a release of cuBLAS", "a build"
std::string replacement_for(const FailedCode& code);

// Says which package installed the code, where one did.
void show_package(Diagnosis& found, const FailedCode& code);

// "build OpenCV with cmake -DCUDA_ARCH_BIN=9.0". Empty unless the path or the kernel's name shows a known project.
std::string how_project_builds(std::string_view path, std::string_view kernel, int sm);

// The setting that adds this GPU to the build. `lead` starts the sentence: "" or "or ".
void advise_rebuild(Diagnosis& found, const FailedCode& code, std::string_view lead = "");

}  // namespace cudatrace
