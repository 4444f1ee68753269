<?xml version="1.0"?>
<!-- CHC-COMP's tracks and limits. It expects a checkout of chc-comp25-benchmarks beside this file. -->
<benchmark tool="cegns" timelimit="30 min" hardtimelimit="30 min" memlimit="30 GB" cpuCores="8">
  <propertyfile>chc-comp25-benchmarks/properties/check-sat.prp</propertyfile>

  <rundefinition name="verdicts"/>
  <rundefinition name="models">
    <option>--print-model</option>
  </rundefinition>

  <tasks name="LIA-Lin"><includesfile>chc-comp25-benchmarks/LIA-Lin.set</includesfile></tasks>
  <tasks name="LIA"><includesfile>chc-comp25-benchmarks/LIA.set</includesfile></tasks>
  <tasks name="LIA-Lin-Arrays"><includesfile>chc-comp25-benchmarks/LIA-Lin-Arrays.set</includesfile></tasks>
  <tasks name="LIA-Arrays"><includesfile>chc-comp25-benchmarks/LIA-Arrays.set</includesfile></tasks>
  <tasks name="LRA-Lin"><includesfile>chc-comp25-benchmarks/LRA-Lin.set</includesfile></tasks>
  <tasks name="BV"><includesfile>chc-comp25-benchmarks/BV.set</includesfile></tasks>
  <tasks name="ADT-LIA"><includesfile>chc-comp25-benchmarks/ADT-LIA.set</includesfile></tasks>
  <tasks name="ADT-LIA-Arrays"><includesfile>chc-comp25-benchmarks/ADT-LIA-Arrays.set</includesfile></tasks>
</benchmark>
