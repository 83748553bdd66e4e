#include "model/threads.h"

void snapshot_threads_deinit(struct snapshot_threads *threads)
{
	managed_thread_vec_deinit(&threads->threads);
	frame_vec_deinit(&threads->frames);
	text_vec_deinit(&threads->parameters);
	frame_reference_vec_deinit(&threads->references);
	monitor_vec_deinit(&threads->monitors);
	await_site_vec_deinit(&threads->await_sites);
}
