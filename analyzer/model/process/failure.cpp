#include "analyzer/model/process/failure.h"

#include <algorithm>
#include <span>

namespace cudatrace {

Failure failure_of(const Process& process, const Call& call) {
  Failure failure{&process,   FailedCall{}, call.start,      call.finish(), call.thread,
                  call.stack, call.context, call.returned(), &call};
  (call.is_driver() ? failure.driver : failure.runtime) = &call;
  return failure;
}

bool Failure::has_result(int code) const {
  return (result.is_cuda() && result.code == code) || (driver != nullptr && driver->result == code);
}

bool Failure::has_result(std::initializer_list<int> codes) const {
  return std::ranges::any_of(codes, [&](int code) { return has_result(code); });
}

std::string Failure::name() const {
  return is<PoolRefusal>() ? "PyTorch's allocator" : process->called_name(call->function, call->outer, stack);
}

Effect Failure::effect() const {
  if (is<PoolRefusal>()) return Effect::allocate;
  return runtime != nullptr ? runtime->effect() : effect_of_function(name());
}

const Device* Failure::device() const { return process->device_of_context(context, time); }

const Kernel* Failure::kernel() const {
  const auto& kernels = process->trace().kernels;
  if (const Kernel* own = find_id(kernels, innermost().kernel != 0 ? innermost().kernel : call->kernel)) return own;
  // A runtime may look up several kernels in one call, and the look-up that failed says which one it is about.
  const auto wanted = innermost().effect() == Effect::lookup ? innermost().text(Role::name) : std::nullopt;
  for (const Call* inner : inner_calls()) {
    const Kernel* named = find_id(kernels, inner->kernel);
    if (named != nullptr && wanted.value_or(named->name) == named->name) return named;
  }
  return nullptr;
}

const ImageRecord* Failure::image() const {
  const Trace& trace = process->trace();
  if (const Id own = innermost().image != 0 ? innermost().image : call->image) return find_id(trace.images, own);
  if (const Kernel* launched = kernel(); launched != nullptr && launched->image != 0) {
    return find_id(trace.images, launched->image);
  }
  if (const auto handle = innermost().find(Role::module)) {
    for (const ObjectKind holder : {ObjectKind::module, ObjectKind::library}) {
      const Object* object = process->objects().latest(holder, *handle, innermost().start);
      if (object != nullptr) return find_id(trace.images, image_id_of(*object));
    }
  }
  const HostFunction* function = first_evidence(trace.host_functions);
  return function != nullptr ? find_id(trace.images, function->image) : nullptr;
}

std::vector<const Call*> Failure::inner_calls() const {
  std::vector<const Call*> inner;
  if (runtime == nullptr || !is<FailedCall>()) return inner;
  for (const Call& candidate : std::span(runtime, std::to_address(process->trace().calls.end()))) {
    if (candidate.start > end) break;
    if (candidate.parent == runtime) inner.push_back(&candidate);
  }
  return inner;
}

std::vector<std::string_view> Failure::log_lines() const {
  const auto& logs = process->trace().driver_logs;
  std::vector<std::string_view> lines;
  // A query is stamped only once it has failed, and so after its lines.
  constexpr Time kQuerySlack = 1'000'000;
  const Time from = time - (call->info->is_query != 0 && !call->is_library() ? std::min(time, kQuerySlack) : 0);
  auto line = std::ranges::lower_bound(logs, from, {}, &DriverLog::time);
  for (; line != logs.end() && line->time <= end; ++line) {
    if (line->thread == thread && (line->time >= time || line->function == call->function)) lines.push_back(line->text);
  }
  return lines;
}

}  // namespace cudatrace
