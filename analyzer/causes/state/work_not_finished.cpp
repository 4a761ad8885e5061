
#include "analyzer/causes/state/state.h"
#include "analyzer/model/process/calls.h"
#include "analyzer/model/process/ending.h"

namespace cudatrace {

const Cause kWorkNotFinished = add_cause({
    .id = "work-not-finished",
    .family = kStateFamily,
    .title = "The program asked for a result before the GPU had finished",
    .meaning = "A query or a timing does not wait. Its answer, \"not ready\", is no failure of the GPU.",
    .symptoms = "\"device not ready\" (600) from cudaEventElapsedTime, cudaEventQuery or cudaStreamQuery, or a time "
                "that was never written.",
    .evidence =
        "That answer was the program's last call before it failed, or the last time that it asked for was not given.",
    .remedy = "Synchronize on the event or the stream first, or ask again until the answer is success.",
    .codes = {"CUDA_ERROR_NOT_READY"},
});

std::optional<Diagnosis> work_not_finished(const Failure& answer) {
  const bool stopped = ending_of(*answer.process).went_badly();
  Diagnosis found(kWorkNotFinished, stopped ? Confidence::likely : Confidence::proven,
                  "{} answered that the GPU had not finished, {}", answer.name(),
                  stopped ? "and the program stopped there" : "so it gave no time");
  found.because("Launches and event records return at once. Nothing had gone wrong on the GPU.");
  found.fix(Audience::author, "{}",
            times_events(*answer.call)
                ? "wait for the later event (cudaEventSynchronize) before asking for the time"
                : "treat cudaErrorNotReady as an answer and ask again, or synchronize in place of the query");
  return found;
}

}  // namespace cudatrace
