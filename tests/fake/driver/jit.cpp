// JIT options and the linker.
#include "tests/fake/driver/jit.h"

#include <algorithm>
#include <cstdio>

#include "tests/fake/driver/objects.h"

namespace cudatrace::fake {
namespace {

struct Link {
  JitOptions options;
  std::vector<std::pair<std::string, Loaded>> inputs;
  std::string output;  // the input that has kernels stands in for the linked cubin
};

CUresult add_link_input(CUlinkState handle, const std::string& bytes, const std::string& name) {
  Link* link = Handles<Link>::find(handle);
  if (link == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  const Loaded loaded = load_image(bytes.c_str(), current_context()->device->gpu->sm, bytes.size());
  link->options.write_log(loaded.log);
  FAKE_TRY(loaded.result);
  link->inputs.emplace_back(name, loaded);
  if (!loaded.kernels.empty()) link->output = bytes;
  return CUDA_SUCCESS;
}

}  // namespace

void** JitOptions::find(CUjit_option key) const {
  const auto found = std::ranges::find(keys_, key);
  return found == keys_.end() ? nullptr : values_ + (found - keys_.begin());
}

CUresult JitOptions::check() const {
  if (!keys_.empty() && (keys_.data() == nullptr || values_ == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  const bool conflict = find(CU_JIT_THREADS_PER_BLOCK) != nullptr && find(CU_JIT_TARGET) != nullptr;
  const bool unknown = std::ranges::any_of(keys_, [](CUjit_option key) { return key >= CU_JIT_NUM_OPTIONS; });
  return conflict || unknown ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

void JitOptions::write_buffer(CUjit_option buffer_key, CUjit_option size_key, const std::string& text) const {
  void** buffer = find(buffer_key);
  void** size = find(size_key);
  if (buffer == nullptr || size == nullptr || *buffer == nullptr || *size == nullptr) return;
  const size_t capacity = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(*size));
  std::snprintf(static_cast<char*>(*buffer), capacity, "%s", text.c_str());
  *size = reinterpret_cast<void*>(std::min(capacity, text.size()));
}

void JitOptions::write_log(const std::string& errors) const {
  if (errors.empty()) return;
  write_buffer(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, errors);
  write_buffer(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
}

std::optional<std::string> unresolved_function(const Loaded& loaded) {
  for (const std::string& name : loaded.external_functions) {
    const bool is_built_in = name.starts_with("__") || name == "vprintf" || name == "malloc" || name == "free";
    if (!is_built_in && !loaded.functions.contains(name)) return name;
  }
  return std::nullopt;
}

std::optional<std::string> read_image_file(const char* path) {
  std::FILE* file = path != nullptr ? std::fopen(path, "rbe") : nullptr;
  if (file == nullptr) return std::nullopt;
  std::string bytes;
  for (int byte = 0; (byte = std::fgetc(file)) != EOF;) bytes += static_cast<char>(byte);
  std::fclose(file);
  return bytes;
}

FAKE_API cuLinkCreate_v2(unsigned count, CUjit_option* keys, void** values, CUlinkState* out) {
  FAKE_ENTER(healthy_context);
  const JitOptions options(count, keys, values);
  FAKE_TRY(options.check());
  Link* link = Handles<Link>::create();
  link->options = options;
  return store_handle(out, link);
}

FAKE_API cuLinkAddData_v2(CUlinkState link, CUjitInputType /*type*/, void* data, size_t size, const char* name,
                          unsigned /*count*/, CUjit_option* /*keys*/, void** /*values*/) {
  FAKE_ENTER(healthy_context);
  if (data == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return add_link_input(link, std::string(static_cast<char*>(data), size), name != nullptr ? name : "");
}

FAKE_API cuLinkAddFile_v2(CUlinkState link, CUjitInputType /*type*/, const char* path, unsigned /*count*/,
                          CUjit_option* /*keys*/, void** /*values*/) {
  FAKE_ENTER(healthy_context);
  const std::optional<std::string> bytes = read_image_file(path);
  return bytes ? add_link_input(link, *bytes, path) : CUDA_ERROR_FILE_NOT_FOUND;
}

FAKE_API cuLinkComplete(CUlinkState handle, void** image, size_t* size) {
  FAKE_ENTER(healthy_context);
  Link* link = Handles<Link>::find(handle);
  if (link == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  for (auto [name, input] : link->inputs) {
    for (const auto& [other_name, other] : link->inputs)
      input.functions.insert(other.functions.begin(), other.functions.end());
    if (const std::optional<std::string> missing = unresolved_function(input)) {
      link->options.write_log("error   : Undefined reference to '" + *missing + "' in '" + name + "'");
      return CUDA_ERROR_INVALID_SOURCE;
    }
  }
  static constexpr std::string_view kExternal = ".extern .func";
  for (size_t at = 0; (at = link->output.find(kExternal)) != std::string::npos;) {
    link->output.replace(at, kExternal.size(), "        .func");
  }
  store(size, link->output.size() + 1);
  return store(image, link->output.data());
}

FAKE_API cuLinkDestroy(CUlinkState handle) {
  FAKE_ENTER(init);
  Link* link = Handles<Link>::find(handle);
  if (link == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  Handles<Link>::destroy(link);
  return CUDA_SUCCESS;
}

}  // namespace cudatrace::fake
