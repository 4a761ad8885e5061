// Events, and the capture of streams into graphs.
#pragma once

#include "shim/core/call.h"

namespace cudatrace::shim {

void track_event_record(const Call& call);

void prepare_begin_capture();
void track_begin_capture(const Call& call);
void track_end_capture(const Call& call);

// Whether any stream of the process is being captured.
bool is_any_capture_open();

// Whether the work that a successful call put on its stream went into a graph.
bool was_captured(const Call& call);

// A stream need not belong to the current context. Those of a green context count as its GPU's primary one's.
bool is_stream_of(uint64_t stream, uint64_t context);

// While one is held no capture begins, so a question to the driver cannot break one. False when one is open already.
class NoCapture : Pinned {
 public:
  NoCapture();
  ~NoCapture();
  explicit operator bool() const { return held_; }

 private:
  bool held_;
};

// Lets this thread ask about memory and kernels without invalidating anyone's capture.
class RelaxedCapture : Pinned {
 public:
  RelaxedCapture();
  ~RelaxedCapture();

 private:
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED, then the mode that it replaced
  bool exchanged_;
};

}  // namespace cudatrace::shim
