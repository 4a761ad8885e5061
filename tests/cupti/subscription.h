// The driver's one place for a subscriber, which the test program exports and every fake CUPTI in it shares.
#pragma once

#include <cupti.h>

#include <array>

struct Subscription {
  const void* copy;
  CUpti_CallbackFunc callback;
  std::array<bool, CUPTI_RUNTIME_TRACE_CBID_SIZE> enabled;
};
