#include "analyzer/model/failures/library_calls.h"

#include <algorithm>

#include "analyzer/symbols/roles.h"
#include "analyzer/trace/call_text.h"
#include "analyzer/trace/result_names.h"
#include "shim/format/libraries.h"

namespace cudatrace {
namespace {

// After these, CUDA refuses everything, often without asking the driver again.
bool ends_all_work(const Failure& failure) {
  if (failure.call->is_library()) return false;
  const bool cannot_start =
      failure.innermost().effect() == Effect::init && failure.process->trace().status.init_time == 0;
  return result::is_sticky(failure.result) || failure.is<FailedStart>() || cannot_start;
}

// NCCL has one result for every failure of CUDA's. Its others are about the network, the other ranks or the request.
bool may_come_from_cuda(Result result) {
  return result.api == Api::nccl ? result == result::nccl::kUnhandledCudaError : !result::is_bad_request(result);
}

// A library probes for features and for kernels, and goes on working when it finds none. One that gives up only tidies.
bool made_library_give_up(const Failure& inner, const Call& library) {
  if (ends_all_work(inner)) return true;
  if (!may_come_from_cuda(library.returned()) || inner.result == result::kInvalidContext) return false;
  if (inner.call->effect() == Effect::probe && inner.result != result::kOutOfMemory) return false;
  const auto carries_on = [&](const Call& later) {
    const Effect effect = later.effect();
    const bool is_work = effect == Effect::launch || effect == Effect::allocate || effect == Effect::transfer;
    const bool found_another = effect == Effect::lookup && inner.call->effect() == Effect::lookup;
    return later.thread == inner.thread && later.succeeded() && (is_work || found_another);
  };
  return std::ranges::none_of(inner.process->calls_between(inner.end + 1, library.finish()), carries_on);
}

// NCCL makes some of its buffers on threads of its own.
bool is_nccls_own_shortage(const Failure& inner, const Call& library) {
  if (library.info->api != Api::nccl || inner.result != result::kOutOfMemory) return false;
  return library_entry(inner.process->stacks().whole(inner.stack)) == api_name(Api::nccl);
}

// `later` starts with the first failure after the start of the library's call.
Failure* find_cause_inside(const Call& library, std::span<Failure> later) {
  Failure* cause = nullptr;
  for (Failure& inner : later) {
    if (inner.time > library.finish()) break;
    if (inner.thread == library.thread || inner.is<FailedStart>()) {
      inner.absorbed = true;
    } else if (!is_nccls_own_shortage(inner, library)) {
      continue;
    }
    if (made_library_give_up(inner, library) && (cause == nullptr || !ends_all_work(*cause))) cause = &inner;
  }
  return cause;
}

}  // namespace

void trace_library_failures_to_cuda(std::vector<Failure>& failures) {
  // Each library looks for the driver anew, and only the last search in vain is a failure.
  const auto no_start = std::ranges::find_if(failures, &Failure::is<FailedStart>);
  Failure* fatal = no_start != failures.end() ? &*no_start : nullptr;
  for (auto failure = failures.begin(); failure != failures.end(); ++failure) {
    if (fatal == nullptr && ends_all_work(*failure)) fatal = &*failure;
    const Call& call = *failure->call;
    if (!call.is_library()) continue;
    Failure* cause = find_cause_inside(call, {failure + 1, failures.end()});
    if (cause != nullptr) {
      cause->library = &call;
      cause->absorbed = false;
    } else if (fatal != nullptr && !result::is_bad_request(call.returned())) {
      cause = fatal;
      fatal->count += failure->count;
      fatal->absorbed = false;
    }
    if (cause != nullptr) failure->count = 0;
  }
  std::erase_if(failures, [](const Failure& failure) { return failure.count == 0; });
}

std::optional<LibraryMessage> library_message(const Failure& failure) {
  const Call& call = failure.library != nullptr ? *failure.library : *failure.call;
  for (const auto& reason : failure.trace().records<format::LibraryReason>()) {
    if (reason.call.start != call.start || reason.call.thread != call.thread) continue;
    return LibraryMessage{reason.items.text(ItemType::log), reason.may_be_stale != 0};
  }
  return std::nullopt;
}

std::string_view library_name(const Failure& failure) { return api_name(failure.result.api); }

std::vector<ArgumentText> arguments_in_words(const Failure& failure) {
  std::vector<ArgumentText> texts;
  for (const DecodedArgument& argument : decode_arguments(failure.trace(), *failure.call)) {
    texts.push_back({argument.name, std::visit([](const auto& it) { return fmt::format("{}", it); }, argument.value)});
  }
  return texts;
}

}  // namespace cudatrace
