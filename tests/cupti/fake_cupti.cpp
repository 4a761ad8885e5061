#include <dlfcn.h>

#include "tests/cupti/subscription.h"

namespace {

Subscription& subscription() { return *static_cast<Subscription*>(dlsym(RTLD_DEFAULT, "subscription")); }

}  // namespace

// As with the real one, only the first copy to start in a process can ever subscribe.
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void* /*userdata*/) {
  static const char this_copy = 0;
  if (subscription().copy == nullptr) subscription().copy = &this_copy;
  if (subscription().copy != &this_copy || subscription().callback != nullptr)
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscription().callback = callback;
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&subscription());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  subscription() = {.copy = subscription().copy};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*subscriber*/, CUpti_CallbackDomain /*domain*/,
                                CUpti_CallbackId cbid) {
  subscription().enabled.at(cbid) = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain /*domain*/, uint32_t cbid, const char** name) {
  if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaSetDevice_v3020) *name = "cudaSetDevice_v3020";
  if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000) *name = "cudaLaunchKernel_v7000";
  if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaMemset_v3020) *name = "cudaMemset_v3020";
  if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaMemset3D_v3020) *name = "cudaMemset3D_v3020";
  if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020) *name = "cudaGetLastError_v3020";
  if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020) *name = "cudaMemcpyAsync_v3020";
  if (cbid == CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy2D_ptds_v7000) *name = "cudaMemcpy2D_ptds_v7000";
  return CUPTI_SUCCESS;
}
