/* Keeps the code that `serve` seldom runs apart from the rest. The kernel maps 64 KiB around each
   page that is touched, so mixed code would make nearly all of the program resident. A pattern
   that no longer matches costs only memory. */
SECTIONS {
  .text.rare : {
    /* The helper, which is a process of its own, packages, and the egress proxy. */
    *(.text.*mecha_jail*)
    *(.text._ZN14mecha_packages5store*)
    *(.text.*mecha_packages*)
    *(.text.*mecha_egress*)
    *(.text.*mecha_secrets* .text.*mecha_tls* .text.*rcgen* .text.*mecha_browser* .text.*mecha_runtimes*2uv*)
    *(.text.*9mecha_git5index* .text.*9mecha_git6sparse* .text.*9mecha_git4sync*)

    /* What follows a denial. */
    *(.text.*13mecha_denials5paths* .text.*13mecha_denials5hosts* .text.*13mecha_denials8mentions* .text.*13mecha_denials4keys*)

    /* Other commands. */
    *(.text.*9mecha_run6manage* .text.*9mecha_run5named* .text.*9mecha_run7upgrade* .text.*10mecha_pins4diff* .text.*14mecha_terminal5table*)
    *(.text.*mecha_harness* .text.*mecha_adopt* .text.*clap_complete* .text.*clap_mangen* .text.*clap_builder*output* .text.*similar*)
    *(.text.*9mecha_run4call* .text.*9mecha_run5check* .text.*9mecha_run6doctor* .text.*9mecha_run7explain* .text.*9mecha_run5login*)
    *(.text.*9mecha_run3man* .text.*9mecha_run3pin* .text.*9mecha_run7protect* .text.*9mecha_run5store* .text.*9mecha_run5tools* .text.*9mecha_run5trust*)

    *(.text.*9mecha_run7history3log* .text.*9mecha_run7history4list* .text.*13mecha_history6reader* .text.*9mecha_run11completions*)
    *(.text.*9mecha_run11passthrough* .text.*9mecha_run7prepare* .text.*5mecha3pin4take* .text.*clap_builder*error*)
    *(.text.*mecha_sandbox*fallback* .text.*mecha_config*client* .text.*jsonc_parser*)

    /* Docker, HTTP, TLS and OAuth. */
    *(.text.*bollard* .text.*mecha_docker*)
    *(.text.*mecha_gateway*http* .text.*mecha_mcp*remote* .text.*reqwest* .text.*hyper* .text.*tower* .text._ZN4http* .text.*http..header*)
    *(.text._ZN3url* .text.*idna* .text.*icu_* .text.*async_compression* .text.*flate2* .text.*miniz_oxide*)
    *(.text.*rustls* .text.*webpki*)
    *libaws_lc_sys*:*(.text .text.*)
    *(.text.*mecha_oauth* .text.*secret_service* .text.*zbus* .text.*zvariant* .text.*zruntime* .text.*num_bigint*)

    /* Sorting long slices. */
    *(.text.*quicksort* .text.*driftsort* .text.*5drift4sort* .text.*heapsort* .text.*ipnsort* .text.*sort8_stable* .text.*sort4_stable* .text.*small_sort* .text.*median3*)
  }
} INSERT AFTER .text;
