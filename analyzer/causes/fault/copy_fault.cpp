#include "analyzer/causes/fault/copy_fault.h"

#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/error_codes.h"
#include "analyzer/causes/phrases.h"

namespace cudatrace {
namespace {

const Object& memory_of(const StrandedCopy& copy) { return *copy.side.pointee.object; }

std::string what_happened(const Process& process, const StrandedCopy& copy) {
  return fmt::format("{} took away the {} of {} before {}", process.name_of(memory_of(copy).ended), copy.side.role(),
                     process.name_of(*copy.work.call),
                     copy.work.graph_launch != nullptr ? "its graph had run" : "the GPU had finished with it");
}

std::string_view remedy(const StrandedCopy& copy) {
  if (copy.work.graph_launch != nullptr) {
    return "keep the memory until the graph's last launch has finished; a graph keeps the pointers that it was built "
           "with";
  }
  return memory_of(copy).kind == ObjectKind::mapping
             ? "wait for that stream (cudaStreamSynchronize) before unmapping the memory"
             : "free the memory with cudaFreeAsync in the same stream, or wait for that stream first";
}

}  // namespace

Diagnosis copy_lost_its_memory(const Failure& fault, const StrandedCopy& copy, Confidence confidence) {
  const Process& process = *fault.process;
  Diagnosis found(kUseAfterFree, confidence, "{}", what_happened(process, copy));
  found.stack = process.stack(copy.work.call->stack);
  found.subject = process.name_of(*copy.work.call);
  found.call = fmt::format("the work of {} -> {}", found.subject, error_label(ErrorApi::runtime, fault.result.code));
  if (copy.work.graph_launch != nullptr) {
    found.because("It ran as part of a graph, launched from").stack = process.stack(copy.work.graph_launch->stack);
  }
  add_history(found, process, copy.side.pointee);
  if (copy.holds_faulting_page) found.because("The system's log shows that the GPU was refused a page of that memory.");
  found.because("Copies run in the background, so the error came back later, from an innocent {}", fault.name()).stack =
      process.stack(fault.stack());
  found.fix(Audience::author, "{}", remedy(copy));
  return found;
}

void add_rival_copy(Diagnosis& found, const Process& process, const StrandedCopy& copy) {
  found.because("A copy may have faulted instead, if {}. It was issued", what_happened(process, copy)).stack =
      process.stack(copy.work.call->stack);
}

}  // namespace cudatrace
