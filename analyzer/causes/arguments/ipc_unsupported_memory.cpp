#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/failures/attempt.h"
#include "analyzer/model/failures/provenance.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kIpcUnsupportedMemory = add_cause({
    .id = "ipc-unsupported-memory",
    .family = kArgumentFamily,
    .title = "This kind of memory cannot be shared through cudaIpcGetMemHandle",
    .meaning = "That call exports only what cudaMalloc allocated in this process. Mapped, pool, managed, imported and "
               "host memory are refused, and a framework's settings often choose one of those.",
    .symptoms = "\"invalid argument\" (1) as processes begin to share buffers, as in a custom all-reduce.",
    .evidence = "The allocation that holds the pointer, and the setting that chose its kind.",
    .remedy = "Take the shared buffer from cudaMalloc, or turn that setting off.",
    .codes = {"CUDA_ERROR_INVALID_VALUE"},
});

namespace {

// A value that makes a framework allocate this kind of memory, and the one that makes it use cudaMalloc.
struct AllocatorSetting {
  ObjectKind kind;
  std::string_view variable;
  std::string_view value;
  std::string_view instead;
};

constexpr AllocatorSetting kAllocatorSettings[] = {
    {ObjectKind::mapping, "PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", "expandable_segments:False"},
    {ObjectKind::mapping, "PYTORCH_ALLOC_CONF", "expandable_segments:True", "expandable_segments:False"},
    {ObjectKind::pool_memory, "PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync", "backend:native"},
    {ObjectKind::pool_memory, "PYTORCH_ALLOC_CONF", "backend:cudaMallocAsync", "backend:native"},
    {ObjectKind::pool_memory, "XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async", "default"},
};

void blame_setting(Diagnosis& found, const Process& process, const Object& memory) {
  if (pool_owner(process, memory.created.stack) == nullptr) return;
  for (const AllocatorSetting& setting : kAllocatorSettings) {
    std::string value(process.variable(setting.variable, memory.created.time).value_or(""));
    if (setting.kind != memory.kind || !contains(value, setting.value)) continue;
    found.because("{} in {} chose this kind of memory.", setting.value, setting.variable);
    value.replace(value.find(setting.value), setting.value.size(), setting.instead);
    if (was_set_by_process(process, setting.variable, memory.created.time)) {
      found.fix(Audience::author, "the program sets {} itself: have it say {}", setting.variable, setting.instead);
    } else {
      found.fix(Audience::anyone, "run it with {}", setting.instead).command =
          fmt::format("{}={} {}", setting.variable, shell_quote(value), command_line(process));
    }
    return;
  }
}

std::string_view way_to_share(ObjectKind kind) {
  switch (kind) {
    case ObjectKind::mapping:
      return ", or export it with cuMemExportToShareableHandle";
    case ObjectKind::pool_memory:
      return ", or export it with cudaMemPoolExportPointer";
    case ObjectKind::imported_memory:
      return ", or pass on the handle that this process received";
    default:
      return "";
  }
}

}  // namespace

std::optional<Diagnosis> ipc_unsupported_memory(const Failure& failure) {
  if (function_stem(failure.innermost().name()) != "IpcGetMemHandle" ||
      !failure.has_result({result::kInvalidValue, result::kInvalidDevicePointer, result::kNotSupported})) {
    return std::nullopt;
  }
  const Attempt attempt(failure);
  const auto pointer = std::ranges::find_if(attempt.arguments(), &Argument::is_memory);
  if (pointer == attempt.arguments().end()) return std::nullopt;
  const Pointee pointee = attempt.pointee(pointer->value);
  const Object* memory = pointee.is(Pointee::State::live) ? pointee.object : nullptr;
  if (memory != nullptr ? memory->kind == ObjectKind::device_memory : !pointee.is(Pointee::State::host))
    return std::nullopt;
  Diagnosis found(kIpcUnsupportedMemory, Confidence::proven, "{} exports only memory from cudaMalloc, and was given {}",
                  failure.name(), memory != nullptr ? indefinite_noun(memory->kind) : describe_pointee(pointee));
  add_history(found, *failure.process, pointee);
  if (memory != nullptr) blame_setting(found, *failure.process, *memory);
  found.fix(Audience::author, "take the shared buffer from cudaMalloc{}",
            memory != nullptr ? way_to_share(memory->kind) : "");
  return found;
}

}  // namespace cudatrace
