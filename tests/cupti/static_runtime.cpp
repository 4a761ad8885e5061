// Starts as a static cudart of the version in argv[1] does, then refuses one call by itself and tells the subscriber.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tests/cupti/subscription.h"

extern "C" {
Subscription subscription;
}

namespace {

void start_runtime(int version) {
  const auto resolve =
      reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  void* function = nullptr;
  for (int i = 0; i < 400; ++i) resolve("cuGetExportTable", &function, version, 0, nullptr);
  resolve("cuInit", &function, version, 0, nullptr);
  reinterpret_cast<decltype(&cuInit)>(function)(0);
}

int refuse(CUpti_CallbackId id, const void* parameters, cudaError_t result) {
  uint64_t correlation = 0;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    const CUpti_CallbackData data{.callbackSite = site,
                                  .functionParams = parameters,
                                  .functionReturnValue = &result,
                                  .correlationData = &correlation};
    if (subscription.enabled.at(id)) subscription.callback(nullptr, CUPTI_CB_DOMAIN_RUNTIME_API, id, &data);
  }
  return 1;
}

int start_profiler() {
  void* library = dlopen("libcupti.so.13", RTLD_NOW);
  const auto subscribe = reinterpret_cast<decltype(&cuptiSubscribe)>(dlsym(library, "cuptiSubscribe"));
  CUpti_SubscriberHandle handle = nullptr;
  return subscribe(
      &handle, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view work = argv[2];
  if (work == "load_then_profile") dlopen("libcupti.so.13", RTLD_NOW);
  start_runtime(static_cast<int>(std::strtol(argv[1], nullptr, 10)));
  if (work == "displaced") return dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD) != nullptr ? 1 : 0;
  if (work.ends_with("profile")) return start_profiler();
  if (work.starts_with("choose")) {
    const cudaSetDevice_v3020_params parameters{.device = 5};
    refuse(CUPTI_RUNTIME_TRACE_CBID_cudaSetDevice_v3020, &parameters, cudaErrorInvalidDevice);
    if (work == "choose") return 1;
  }
  if (work == "launch") {
    const cudaLaunchKernel_v7000_params parameters{
        reinterpret_cast<void*>(&start_profiler), {3, 5, 7}, {16, 32, 4}, nullptr, 96, nullptr};
    return refuse(CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, &parameters, cudaErrorInvalidConfiguration);
  }
  if (work == "fill") {
    const cudaMemset3D_v3020_params parameters{{nullptr, 12, 13, 14}, 15, {16, 17, 18}};
    return refuse(CUPTI_RUNTIME_TRACE_CBID_cudaMemset3D_v3020, &parameters, cudaErrorInvalidValue);
  }
  for (size_t id = 0; id < subscription.enabled.size(); ++id) {
    if (subscription.enabled[id]) std::printf("%zu ", id);
  }
}
