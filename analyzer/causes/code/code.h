// Device code that will not load.
#pragma once

#include "analyzer/causes/catalogue.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/code/failed_code.h"

namespace cudatrace {

inline constexpr Family kCodeFamily{300, "Code that will not load"};

// Code in other files reports these causes too.
extern const Cause kArchNotBuilt;
extern const Cause kGpuTooOld;
extern const Cause kImageFormatTooNew;
extern const Cause kImageNotDeviceCode;
extern const Cause kPtxNewerThanDriver;
extern const Cause kDeviceLinkIncomplete;

inline Confidence confidence_in(const FailedCode& code) {
  return code.is_guess ? Confidence::likely : Confidence::proven;
}

// Sets the owner and the subject, so that all failures of one binary or file are one finding.
Diagnosis about_code(Diagnosis found, const FailedCode& code);

// Lists each entry and why it lost.
void show_entries(Diagnosis& found, const FailedCode& code);

// The command that writes out the device code and the logs in a trace.
std::string extract_command(const Process& process);

// The result is one that the driver gives for bytes which it cannot read as an image.
bool blames_the_bytes(const FailedCode& code);

// `newest` is the last version of PTX that the driver compiles.
Diagnosis ptx_newer_than_driver(const FailedCode& code, const Code& ptx, Version newest);

}  // namespace cudatrace
