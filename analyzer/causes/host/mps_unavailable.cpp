#include <algorithm>

#include "analyzer/causes/host/host.h"

namespace cudatrace {

const Cause kMpsUnavailable = add_cause({
    .id = "mps-unavailable",
    .family = kHostFamily,
    .title = "The MPS server is absent, or refused the process",
    .meaning = "The process was set up to share the GPU through the Multi-Process Service, whose daemon is absent, "
               "full or another user's.",
    .symptoms = "805 to 810 from cuInit, the first context or, for 810, any call.",
    .evidence = "The error code and the CUDA_MPS_ variables.",
    .remedy = "For 805, start nvidia-cuda-mps-control -d with the same CUDA_MPS_PIPE_DIRECTORY. For the others the "
              "daemon is running: read its logs, or run fewer clients.",
    .codes = {"CUDA_ERROR_MPS_CONNECTION_FAILED", "CUDA_ERROR_MPS_RPC_FAILURE", "CUDA_ERROR_MPS_SERVER_NOT_READY",
              "CUDA_ERROR_MPS_MAX_CLIENTS_REACHED", "CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED",
              "CUDA_ERROR_MPS_CLIENT_TERMINATED"},
});

namespace {

constexpr std::string_view kReadLogs = "cat /var/log/nvidia-mps/control.log /var/log/nvidia-mps/server.log";

struct MpsTrouble {
  result::Code result;
  std::string_view what;
  std::string_view advice;
  std::string_view command;
};

// Only the first leaves it open whether the daemon runs. The others are its own answers.
const MpsTrouble kMpsTroubles[] = {
    {result::kMpsConnectionFailed, "cannot be reached",
     "start the daemon as this user, and read its logs in /var/log/nvidia-mps", "nvidia-cuda-mps-control -d"},
    {result::kMpsRpcFailure, "failed in the middle of a request", "see what became of the server", kReadLogs},
    {result::kMpsServerNotReady, "takes no clients now, as when it recovers from one client's fault",
     "try again once the clients of that fault have exited; the logs name them", kReadLogs},
    {result::kMpsMaxClientsReached, "has no room for another client", "run fewer processes on this GPU at once", ""},
    {result::kMpsMaxConnectionsReached, "has run out of connections to the GPU",
     "run fewer processes on this GPU at once, or give each fewer connections", "export CUDA_DEVICE_MAX_CONNECTIONS=2"},
    {result::kMpsClientTerminated, "has terminated this process's work",
     "start the program again; the logs say why it was terminated", kReadLogs},
};

}  // namespace

std::optional<Diagnosis> mps_unavailable(const Failure& failure) {
  const auto* trouble = std::ranges::find_if(
      kMpsTroubles, [&](const MpsTrouble& row) { return failure.innermost().returned() == row.result; });
  if (trouble == std::end(kMpsTroubles)) return std::nullopt;
  const auto pipes = failure.process->variable("CUDA_MPS_PIPE_DIRECTORY", failure.time);
  Diagnosis found(kMpsUnavailable, Confidence::proven, "the MPS server, through which this GPU is shared, {}",
                  trouble->what);
  found.subject = kWholeHost;
  found.because("Its pipes were sought in {}.",
                pipes ? fmt::format("CUDA_MPS_PIPE_DIRECTORY={}", *pipes) : "/tmp/nvidia-mps, the default");
  found.fix(Audience::anyone, "{}", trouble->advice).command = trouble->command;
  found.fix(Audience::anyone, "or run without MPS").command = "export CUDA_MPS_PIPE_DIRECTORY=/nonexistent";
  return found;
}

}  // namespace cudatrace
