#include "analyzer/model/failures/failures.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <unordered_map>

#include "analyzer/model/host/startup.h"
#include "analyzer/model/memory/regions.h"
#include "analyzer/model/work/core_dump.h"
#include "analyzer/symbols/roles.h"
#include "analyzer/trace/result_names.h"
#include "shim/format/libraries.h"
#include "shim/format/loading.h"

namespace cudatrace {
namespace {

using SiteKey = std::tuple<Id, Id, int>;

// CUPTI reports a static runtime's call after its log line, and a moment later than the line itself.
constexpr Time kLogLineSlack = 1'000'000;

// Its results are numbered in their own way, and it needs none of the driver calls that it makes.
bool is_compilation(const Call& call) { return call.info->api == Api::nvrtc || call.info->api == Api::nvjitlink; }

// A runtime call may recover from a driver failure and then fail on another, so the last one with its own result wins.
const Call* deciding_call(const Call& outer, const std::vector<const Call*>& failed) {
  const Call* deciding = nullptr;
  for (const Call* inner : failed) {
    const bool is_lazy_start = inner->result == result::kInvalidContext && outer.result != inner->result;
    const bool outranked = deciding != nullptr && deciding->result == outer.result && inner->result != outer.result;
    if (!is_lazy_start && !outranked) deciding = inner;
  }
  return deciding;
}

bool never_returned(const Trace& trace, const Call& inner) {
  const auto is_around = [&](const format::PendingCall& open) {
    return open.function == inner.outer && open.start != 0 && open.start < inner.start;
  };
  return std::ranges::any_of(trace.threads, [&](const ThreadRecord& thread) {
    return thread.thread == inner.thread && std::ranges::any_of(thread.pending(), is_around);
  });
}

// A query that succeeded leaves no record, but neither does a call that never returned.
bool is_absorbed(const Trace& trace, const Call& call) {
  if (call.parent != nullptr) return call.parent->succeeded();
  return call.outer != 0 && trace.function(call.outer).is_query != 0 && !never_returned(trace, call);
}

// A library's failure is matched with those inside it later, once the ones that have no call are known too.
bool is_part_of_parent(const Call& call) {
  return call.is_driver() && call.parent != nullptr && call.parent->failed() && !call.parent->is_library();
}

void add_failed_calls(const Process& process, std::vector<Failure>& failures) {
  const Trace& trace = process.trace();
  std::unordered_map<const Call*, std::vector<const Call*>> failed_inside;
  for (const Call& call : trace.calls) {
    if (call.failed() && is_part_of_parent(call)) failed_inside[call.parent].push_back(&call);
  }
  for (const Call& call : trace.calls) {
    if (!call.failed() || is_part_of_parent(call)) continue;
    Failure& failure = failures.emplace_back(failure_of(process, call));
    failure.absorbed = is_absorbed(trace, call);
    if (const auto* inside = is_compilation(call) ? nullptr : find_id(failed_inside, &call)) {
      failure.driver = deciding_call(call, *inside);
      if (failure.stack == 0) failure.stack = failure.innermost().stack;
      if (failure.innermost().context != 0) failure.context = failure.innermost().context;
    }
  }
}

// A site's repeats are credited to its last recorded failure. A call that has none is restored from its site.
void add_sites(const Process& process, std::vector<Failure>& failures, std::deque<Call>& restored) {
  const Trace& trace = process.trace();
  std::map<SiteKey, std::pair<size_t, uint64_t>> recorded;  // the last failure's index, and how many
  for (size_t i = 0; i < failures.size(); ++i) {
    const Call& call = *failures[i].call;
    auto& [last, count] = recorded[{call.function, call.stack, call.result}];
    last = i;
    ++count;
  }
  for (const format::FailureSite& site : trace.failure_sites) {
    if (!Result(trace.function(site.function).api, site.result).failed()) continue;
    if (const auto* seen = find_id(recorded, {site.function, site.stack, site.result})) {
      failures[seen->first].count += site.count - std::min(site.count, seen->second);
    } else if (site.outer == 0 && !trace.gaps.empty()) {
      const Call& call = restored.emplace_back(Call{
          {.start = site.last, .end = site.last, .result = site.result, .function = site.function, .stack = site.stack},
          &trace.function(site.function)});
      Failure& failure = failures.emplace_back(failure_of(process, call));
      failure.what = OverwrittenCall{};
      failure.count = site.count;
    }
  }
}

// A runtime also logs a failure that it had from the driver, and CUPTI reports a call only once it has returned.
bool is_about_failed_call(const Process& process, const DriverLog& line) {
  constexpr size_t kCallsSearched = 256;
  const auto near = process.calls_between(0, line.time + kLogLineSlack);
  for (const Call& call : near.last(std::min(near.size(), kCallsSearched)) | std::views::reverse) {
    if (call.thread != line.thread) continue;
    if (call.start <= line.time) return call.failed() && call.result != result::kInvalidContext;
    if (call.failed() && call.has(Call::kFromCupti)) return true;
  }
  return false;
}

void add_log_lines(const Process& process, std::vector<Failure>& failures) {
  const Trace& trace = process.trace();
  for (const DriverLog& line : trace.driver_logs) {
    if (line.function != 0 || line.level != 0 || line.stack == 0 || is_about_failed_call(process, line)) continue;
    failures.push_back({&process, LoggedRefusal{}, line.time, line.time, line.thread, line.stack, 0, result::kUnseen});
  }
}

void add_waits(const Process& process, std::vector<Failure>& failures) {
  for (const format::Wait& wait : process.trace().waits) {
    const Call* launch = result::is_sticky(wait.result) ? process.trace().call_at(wait.call) : nullptr;
    if (launch == nullptr || launch->failed()) continue;
    Failure& fault = failures.emplace_back(failure_of(process, *launch));
    fault.what = AwaitedFault{};
    fault.result = wait.result;
  }
}

// A static runtime gives up on a missing, false or old driver without any driver call that fails.
void add_silent_start(const Process& process, std::vector<Failure>& failures) {
  const Trace& trace = process.trace();
  const auto is_loud = [](const Failure& failure) {
    return !failure.absorbed && failure.has_result({result::kStubLibrary, result::kInsufficientDriver});
  };
  if (std::ranges::any_of(failures, is_loud)) return;
  Failure start{&process, FailedStart{}, 0, 0, trace.process.pid, 0, 0, result::kUnseen};
  const LibraryRequest* request = unmet_driver_request(process);
  const bool saw_answer = !trace.is_stale || !trace.records<format::LoadFailure>().empty();
  if (request != nullptr && trace.status.binaries_checked >= request->time && saw_answer) {
    start.time = request->time;
    start.stack = request->stack;
  } else if (const auto runtime = runtime_above_driver(process); runtime && runtime->is_static) {
    start.time = runtime->time;
  } else if (const auto silent = runtime_that_gave_up(process)) {
    start.time = silent->time;
  } else if (trace.driver && trace.driver->version_result == result::kStubLibrary && !trace.runtimes.empty()) {
    start.time = trace.runtimes.front().time;
  } else {
    return;
  }
  start.end = start.time;
  failures.push_back(start);
}

// A pool that refuses a request without asking CUDA has failed the program all the same.
void add_pool_refusals(const Process& process, std::vector<Failure>& failures) {
  constexpr size_t kFailuresSearched = 64;
  const auto sorted = std::ssize(failures);
  for (const format::PoolRefusal& refusal : process.trace().records<format::PoolRefusal>()) {
    const auto [time, thread] = std::pair(refusal.call.start, refusal.call.thread);
    const auto first = failures.begin();
    const auto before = std::span(first, std::ranges::upper_bound(first, first + sorted, time, {}, &Failure::time));
    const auto asked_cuda = [&](const Failure& failure) { return led_to(failure, refusal); };
    if (std::ranges::any_of(before.last(std::min(before.size(), kFailuresSearched)), asked_cuda)) continue;
    failures.push_back(
        {&process, PoolRefusal{}, time, time, thread, refusal.stack, refusal.context, result::kOutOfMemory});
  }
}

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

// A library's call often fails only because a CUDA call inside it did. That one then stands for both, and names the
// library's call in Failure::library. The failures are sorted by time.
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

struct CudaFailures {
  explicit CudaFailures(const Process& process) {
    add_failed_calls(process, all);
    add_sites(process, all, restored);
    add_log_lines(process, all);
    add_waits(process, all);
    add_silent_start(process, all);
    if (const auto fault = unreported_fault(process, all)) all.push_back(*fault);
    sort();
    add_pool_refusals(process, all);
    sort();
    trace_library_failures_to_cuda(all);
  }

  void sort() {
    if (!std::ranges::is_sorted(all, {}, &Failure::time)) std::ranges::stable_sort(all, {}, &Failure::time);
  }

  std::vector<Failure> all;
  std::deque<Call> restored;
};

}  // namespace

const std::vector<Failure>& cuda_failures(const Process& process) { return process.model<CudaFailures>().all; }

bool was_stopped_by_core_dump(const Process& process) {
  const auto is_last_event = [&](const Failure& failure) {
    return dumped_fault(failure) && (!failure.is<DumpedFault>() || failure.time > process.trace().last_time);
  };
  return !process.peer().running &&
         (std::ranges::any_of(cuda_failures(process), is_last_event) || abort_for_core_dump(process) != nullptr);
}

std::optional<LibraryMessage> library_message(const Failure& failure) {
  const Call& call = failure.library != nullptr ? *failure.library : *failure.call;
  for (const auto& reason : failure.trace().records<format::LibraryReason>()) {
    if (reason.call.start != call.start || reason.call.thread != call.thread) continue;
    return LibraryMessage{reason.items.text(ItemType::log), reason.may_be_stale != 0};
  }
  return std::nullopt;
}

}  // namespace cudatrace
