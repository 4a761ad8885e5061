// Causes in the machine.
#pragma once

#include <optional>

#include "analyzer/causes/catalogue.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/process/process.h"

namespace cudatrace {

inline constexpr Family kHostFamily{100, "Driver and host"};

inline constexpr std::string_view kMask = "CUDA_VISIBLE_DEVICES";

// Nothing stands for an unset variable.
using Mask = std::optional<std::string_view>;

// Code in other files reports these causes too.
extern const Cause kDevicesHidden;
extern const Cause kDriverMissing;
extern const Cause kDriverTooOld;

// The subject of a cause that a process can have only once.
inline constexpr const char* kWholeHost = "host";

// Says how this process's container is given a GPU. Returns false for a process that is in none.
bool add_container_fix(Diagnosis& found, const Process& process);

// Says which search path chose the library at `path`, and how to keep it from doing so.
void explain_choice(Diagnosis& found, const Process& process, std::string_view path);

// Says where a driver comes from on this kind of machine.
void advise_on_missing_driver(Diagnosis& found, const Process& process);

// The mask was changed to `later` when the driver had already read it.
Diagnosis late_mask_finding(const Process& process, Mask later);

// "CUDA_VISIBLE_DEVICES=0,1", or "unset".
std::string mask_label(Mask mask);

// The value that the driver read, which it does only once.
Mask mask_at_init(const Process& process);
Mask mask_at_failure(const Failure& failure);

std::string_view first_in_mask(std::string_view mask);
// Nothing for an entry that is no number.
std::optional<int> number_in_mask(std::string_view entry);
bool repeats_an_entry(std::string_view mask);

}  // namespace cudatrace
