# inquest's own sentences. Every key has all five languages; the translations are model-written.
_version: 2

severity.none: { en: "None", zh: "无", de: "Keine", fr: "Aucune", ko: "없음" }
severity.debug: { en: "Debug", zh: "调试", de: "Debug", fr: "Débogage", ko: "디버그" }
severity.info: { en: "Info", zh: "信息", de: "Info", fr: "Info", ko: "정보" }
severity.warning: { en: "Warning", zh: "警告", de: "Warnung", fr: "Avertissement", ko: "경고" }
severity.error: { en: "Error", zh: "错误", de: "Fehler", fr: "Erreur", ko: "오류" }
severity.critical: { en: "Critical", zh: "严重", de: "Kritisch", fr: "Critique", ko: "심각" }

kind.down: { en: "Down", zh: "不可用", de: "Ausfall", fr: "Hors service", ko: "중단" }
kind.oom: { en: "Killed for lack of memory", zh: "因内存不足被终止", de: "Wegen Speichermangels beendet", fr: "Arrêté faute de mémoire", ko: "메모리 부족으로 종료" }
kind.restart: { en: "Restart", zh: "重启", de: "Neustart", fr: "Redémarrage", ko: "재시작" }
kind.cpu: { en: "CPU", zh: "CPU", de: "CPU", fr: "CPU", ko: "CPU" }
kind.memory: { en: "Memory", zh: "内存", de: "Speicher", fr: "Mémoire", ko: "메모리" }
kind.disk_space: { en: "Disk space", zh: "磁盘空间", de: "Plattenplatz", fr: "Espace disque", ko: "디스크 공간" }
kind.disk_io: { en: "Disk I/O", zh: "磁盘 I/O", de: "Platten-I/O", fr: "E/S disque", ko: "디스크 I/O" }
kind.saturation: { en: "Saturation", zh: "饱和度", de: "Auslastung", fr: "Saturation", ko: "포화도" }
kind.errors: { en: "Errors", zh: "错误", de: "Fehler", fr: "Erreurs", ko: "오류" }
kind.success: { en: "Success rate", zh: "成功率", de: "Erfolgsquote", fr: "Taux de succès", ko: "성공률" }
kind.latency: { en: "Latency", zh: "延迟", de: "Latenz", fr: "Latence", ko: "지연 시간" }
kind.rollout: { en: "Rollout", zh: "发布", de: "Rollout", fr: "Déploiement", ko: "배포" }
kind.client_latency: { en: "Call latency", zh: "调用延迟", de: "Aufruflatenz", fr: "Latence des appels", ko: "호출 지연 시간" }
kind.traffic: { en: "Traffic", zh: "流量", de: "Last", fr: "Trafic", ko: "트래픽" }
kind.network: { en: "Network", zh: "网络", de: "Netzwerk", fr: "Réseau", ko: "네트워크" }
kind.other: { en: "Metric", zh: "指标", de: "Metrik", fr: "Métrique", ko: "메트릭" }
kind.vanished: { en: "Stopped reporting", zh: "停止上报", de: "Meldet sich nicht mehr", fr: "Ne répond plus", ko: "보고 중단" }
kind.appeared: { en: "Newly started", zh: "新启动", de: "Neu gestartet", fr: "Nouvellement démarré", ko: "새로 시작됨" }
kind.logs: { en: "Error lines", zh: "错误日志", de: "Fehlerzeilen", fr: "Lignes d’erreur", ko: "오류 로그" }
kind.failed_span: { en: "Traces failing here", zh: "在此失败的链路", de: "Hier scheiternde Traces", fr: "Traces en échec ici", ko: "여기서 실패한 트레이스" }
kind.self_time: { en: "Own time in traces", zh: "链路中的自身耗时", de: "Eigenzeit in Traces", fr: "Temps propre dans les traces", ko: "트레이스 내 자체 소요 시간" }
kind.change: { en: "Change", zh: "变更", de: "Änderung", fr: "Changement", ko: "변경" }
kind.new_logs: { en: "new log lines", zh: "新的日志行", de: "neue Logzeilen", fr: "nouvelles lignes de journal", ko: "새 로그" }
kind.stopped_logs: { en: "log lines that stopped", zh: "中断的日志行", de: "ausbleibende Logzeilen", fr: "lignes de journal interrompues", ko: "멈춘 로그" }
kind.surge: { en: "surge of requests", zh: "请求激增", de: "Anfrageflut", fr: "afflux de requêtes", ko: "요청 급증" }

reason.below_floor: { en: "severity below floor", zh: "严重级别低于下限", de: "Schweregrad unter der Schwelle", fr: "gravité inférieure au seuil", ko: "심각도가 하한보다 낮음" }
reason.resolved_on_arrival: { en: "the alert was already resolved when it arrived", zh: "告警到达时已恢复", de: "der Alarm war bei Ankunft schon behoben", fr: "l’alerte était déjà résolue à son arrivée", ko: "알림이 도착했을 때 이미 해결됨" }
reason.cap: { en: "concurrency limit reached (%{detail} workers in flight)", zh: "已达到并发上限（%{detail} 个调查正在进行）", de: "Parallelitätsgrenze erreicht (%{detail} laufende Untersuchungen)", fr: "limite de concurrence atteinte (%{detail} enquêtes en cours)", ko: "동시 실행 한도 도달 (%{detail}건 조사 중)" }
reason.crashed: { en: "the run crashed three times", zh: "调查已崩溃三次", de: "der Lauf ist dreimal abgestürzt", fr: "l’enquête a planté trois fois", ko: "조사가 세 번 비정상 종료됨" }
reason.no_provider: { en: "no model provider is configured", zh: "未配置模型提供方", de: "kein Modellanbieter ist eingerichtet", fr: "aucun fournisseur de modèle n’est configuré", ko: "모델 제공자가 설정되지 않음" }
reason.budget_spent: { en: "the daily token budget is spent", zh: "今日 token 预算已用完", de: "das tägliche Token-Budget ist aufgebraucht", fr: "le budget quotidien de jetons est épuisé", ko: "일일 토큰 예산 소진" }
reason.run_tokens: { en: "the run reached its token budget", zh: "本次调查已达到 token 上限", de: "der Lauf hat sein Token-Budget erreicht", fr: "l’enquête a atteint son budget de jetons", ko: "조사가 토큰 한도에 도달함" }
reason.max_steps: { en: "the investigation exceeds max steps", zh: "调查超出最大步数（exceeds max steps）", de: "die Untersuchung überschreitet die Schrittgrenze (exceeds max steps)", fr: "l’enquête dépasse le nombre maximal d’étapes (exceeds max steps)", ko: "조사가 최대 단계 수를 초과함 (exceeds max steps)" }
reason.timeout: { en: "the investigation hit its timeout", zh: "调查超时", de: "die Zeit für die Untersuchung ist abgelaufen", fr: "le temps imparti à l’enquête est écoulé", ko: "조사 시간 초과" }
reason.no_answer: { en: "the model gave no answer", zh: "模型没有给出回答", de: "das Modell hat nicht geantwortet", fr: "le modèle n’a pas répondu", ko: "모델이 답하지 않음" }
reason.cut_off: { en: "the model’s answer was cut off at its token limit", zh: "模型的回答因 token 上限被截断", de: "die Antwort des Modells wurde am Token-Limit abgeschnitten", fr: "la réponse du modèle a été coupée à sa limite de jetons", ko: "모델의 답이 토큰 한도에서 잘림" }
reason.provider: { en: "the model provider failed: %{detail}", zh: "模型提供方出错：%{detail}", de: "der Modellanbieter ist ausgefallen: %{detail}", fr: "le fournisseur du modèle a échoué : %{detail}", ko: "모델 제공자 오류: %{detail}" }
reason.sources: { en: "these sources could not be read: %{detail}", zh: "无法读取以下数据源：%{detail}", de: "diese Quellen waren nicht lesbar: %{detail}", fr: "ces sources n’ont pas pu être lues : %{detail}", ko: "다음 소스를 읽을 수 없습니다: %{detail}" }

remedy.below_floor: { en: "To investigate alerts like this one, lower investigator.min_severity.", zh: "如需调查此类告警，请调低 investigator.min_severity。", de: "Um solche Alarme zu untersuchen, senken Sie investigator.min_severity.", fr: "Pour enquêter sur ce type d’alerte, abaissez investigator.min_severity.", ko: "이런 알림을 조사하려면 investigator.min_severity를 낮추세요." }
remedy.resolved_on_arrival: { en: "Investigate again to get a report anyway.", zh: "如仍需要报告，请重新调查。", de: "Für einen Bericht starten Sie die Untersuchung von Hand.", fr: "Relancez l’enquête pour obtenir tout de même un rapport.", ko: "보고서가 필요하면 다시 조사하세요." }
remedy.cap: { en: "Investigate again when a slot is free, add investigators, or turn on investigator.catch_up.", zh: "请在有空闲槽位时重新调查、增加调查节点，或开启 investigator.catch_up。", de: "Untersuchen Sie erneut, sobald ein Platz frei ist, starten Sie weitere Pods oder aktivieren Sie investigator.catch_up.", fr: "Relancez dès qu’une place se libère, ajoutez des pods ou activez investigator.catch_up.", ko: "슬롯이 비면 다시 조사하거나, 파드를 늘리거나, investigator.catch_up을 켜세요." }
remedy.crashed: { en: "Read the investigators’ logs and check their memory limit, then investigate again.", zh: "请查看调查节点的日志和内存限制，然后重新调查。", de: "Prüfen Sie Logs und Speicherlimit der Pods und untersuchen Sie dann erneut.", fr: "Consultez les journaux et la limite de mémoire des pods, puis relancez.", ko: "파드의 로그와 메모리 한도를 확인한 뒤 다시 조사하세요." }
remedy.no_provider: { en: "Set models.investigator to have a model confirm and explain the suspects.", zh: "设置 models.investigator 后，模型会确认并解释嫌疑对象。", de: "Mit models.investigator prüft und erklärt ein Modell die Verdächtigen.", fr: "Définissez models.investigator pour qu’un modèle confirme et explique les suspects.", ko: "models.investigator를 설정하면 모델이 의심 대상을 확인하고 설명합니다." }
remedy.budget_spent: { en: "It renews at 00:00 UTC. To go on now, raise budget.daily_tokens.", zh: "预算在 UTC 00:00 重置。如需立即继续，请调高 budget.daily_tokens。", de: "Es erneuert sich um 00:00 UTC. Um sofort weiterzumachen, erhöhen Sie budget.daily_tokens.", fr: "Il se renouvelle à 00:00 UTC. Pour continuer maintenant, augmentez budget.daily_tokens.", ko: "UTC 00:00에 초기화됩니다. 바로 계속하려면 budget.daily_tokens를 높이세요." }
remedy.run_tokens: { en: "Investigate again with a hint, or raise budget.run_tokens.", zh: "请附上提示重新调查，或调高 budget.run_tokens。", de: "Untersuchen Sie erneut mit einem Hinweis oder erhöhen Sie budget.run_tokens.", fr: "Relancez avec une piste, ou augmentez budget.run_tokens.", ko: "힌트와 함께 다시 조사하거나 budget.run_tokens를 높이세요." }
remedy.max_steps: { en: "Investigate again with a hint, or raise investigator.max_tool_calls.", zh: "请附上提示重新调查，或调高 investigator.max_tool_calls。", de: "Untersuchen Sie erneut mit einem Hinweis oder erhöhen Sie investigator.max_tool_calls.", fr: "Relancez avec une piste, ou augmentez investigator.max_tool_calls.", ko: "힌트와 함께 다시 조사하거나 investigator.max_tool_calls를 높이세요." }
remedy.timeout: { en: "Investigate again, or raise investigator.timeout.", zh: "请重新调查，或调高 investigator.timeout。", de: "Untersuchen Sie erneut oder erhöhen Sie investigator.timeout.", fr: "Relancez l’enquête, ou augmentez investigator.timeout.", ko: "다시 조사하거나 investigator.timeout을 높이세요." }
remedy.no_answer: { en: "Investigate again, or raise the provider’s max_output_tokens.", zh: "请重新调查，或调高提供方的 max_output_tokens。", de: "Untersuchen Sie erneut oder erhöhen Sie max_output_tokens des Anbieters.", fr: "Relancez l’enquête, ou augmentez max_output_tokens du fournisseur.", ko: "다시 조사하거나 제공자의 max_output_tokens를 높이세요." }
remedy.cut_off: { en: "Raise the provider’s max_output_tokens, and check the token budget.", zh: "请调高提供方的 max_output_tokens，并检查 token 预算。", de: "Erhöhen Sie max_output_tokens des Anbieters und prüfen Sie das Token-Budget.", fr: "Augmentez max_output_tokens du fournisseur et vérifiez le budget de jetons.", ko: "제공자의 max_output_tokens를 높이고 토큰 예산을 확인하세요." }
remedy.provider: { en: "Run inquest doctor, then investigate again.", zh: "请运行 inquest doctor，然后重新调查。", de: "Führen Sie inquest doctor aus und untersuchen Sie dann erneut.", fr: "Exécutez inquest doctor, puis relancez l’enquête.", ko: "inquest doctor를 실행한 뒤 다시 조사하세요." }
remedy.sources: { en: "Run inquest doctor, then investigate again.", zh: "请运行 inquest doctor，然后重新调查。", de: "inquest doctor ausführen, dann erneut untersuchen.", fr: "Lancez inquest doctor, puis relancez l’enquête.", ko: "inquest doctor를 실행한 뒤 다시 조사하세요." }

note.salvaged: { en: "Cut short: %{reason}. This report is put together from what was found until then.", zh: "调查提前结束：%{reason}。本报告根据此前的发现整理而成。", de: "Vorzeitig beendet: %{reason}. Dieser Bericht beruht auf dem, was bis dahin gefunden wurde.", fr: "Interrompue : %{reason}. Ce rapport repose sur ce qui avait été trouvé jusque-là.", ko: "조사가 중단됨: %{reason}. 이 보고서는 그때까지 찾은 내용으로 작성되었습니다." }
note.computed: { en: "Computed without a model: %{reason}.", zh: "未经模型，由计算得出：%{reason}。", de: "Ohne Modell berechnet: %{reason}.", fr: "Calculé sans modèle : %{reason}.", ko: "모델 없이 계산됨: %{reason}." }

report.cause: { en: "%{target} is the likeliest cause: %{why}, since %{time}.", zh: "最可能的原因是 %{target}：%{why}，始于 %{time}。", de: "%{target} ist die wahrscheinlichste Ursache: %{why}, seit %{time}.", fr: "%{target} est la cause la plus probable : %{why}, depuis %{time}.", ko: "가장 유력한 원인은 %{target}입니다: %{why}, %{time}부터." }
report.weak: { en: "Inconclusive: nothing stands out clearly. The best lead is %{target}: %{why}, since %{time}.", zh: "尚无定论：没有明显异常。最有价值的线索是 %{target}：%{why}，始于 %{time}。", de: "Nicht eindeutig: Nichts sticht klar heraus. Die beste Spur ist %{target}: %{why}, seit %{time}.", fr: "Non concluant : rien ne ressort nettement. La meilleure piste est %{target} : %{why}, depuis %{time}.", ko: "결론 없음: 뚜렷한 이상이 없습니다. 가장 유력한 단서는 %{target}입니다: %{why}, %{time}부터." }
report.nothing: { en: "Inconclusive: nothing stands out in the data around this alert.", zh: "尚无定论：该告警前后的数据没有明显异常。", de: "Nicht eindeutig: In den Daten rund um diesen Alarm sticht nichts heraus.", fr: "Non concluant : rien ne ressort des données autour de cette alerte.", ko: "결론 없음: 이 알림 전후의 데이터에 뚜렷한 이상이 없습니다." }
report.no_source: { en: "Inconclusive: no telemetry source is configured for this alert. Add sources.prometheus to get suspects.", zh: "尚无定论：没有为该告警配置数据源。添加 sources.prometheus 即可得到嫌疑对象。", de: "Nicht eindeutig: Für diesen Alarm ist keine Datenquelle eingerichtet. Verdächtige gibt es mit sources.prometheus.", fr: "Non concluant : aucune source de données n’est configurée pour cette alerte. Ajoutez sources.prometheus pour obtenir des suspects.", ko: "결론 없음: 이 알림에 대한 데이터 소스가 없습니다. sources.prometheus를 추가하면 의심 대상을 볼 수 있습니다." }
report.no_data: { en: "Inconclusive: the telemetry sources could not be read.", zh: "尚无定论：无法读取数据源。", de: "Nicht eindeutig: Die Datenquellen waren nicht lesbar.", fr: "Non concluant : les sources de données n’ont pas pu être lues.", ko: "결론 없음: 데이터 소스를 읽을 수 없었습니다." }
report.what_we_found: { en: "What we found", zh: "目前的发现", de: "Was wir gefunden haben", fr: "Ce que nous avons trouvé", ko: "지금까지 찾은 내용" }
report.step: { en: "Step %{step}", zh: "第 %{step} 步", de: "Schritt %{step}", fr: "Étape %{step}", ko: "%{step}단계" }
report.since: { en: "%{kind}, since %{time}", zh: "%{kind}，始于 %{time}", de: "%{kind}, seit %{time}", fr: "%{kind}, depuis %{time}", ko: "%{kind}, %{time}부터" }
report.calls: { en: "%{caller} calls %{callee}", zh: "%{caller} 调用 %{callee}", de: "%{caller} ruft %{callee} auf", fr: "%{caller} appelle %{callee}", ko: "%{caller}에서 %{callee} 호출" }
report.fired: { en: "%{rule} fired at %{time}", zh: "%{rule} 于 %{time} 触发", de: "%{rule} löste um %{time} aus", fr: "%{rule} s’est déclenchée à %{time}", ko: "%{time}에 %{rule} 발생" }
report.seen_by: { en: "seen by %{service}", zh: "由 %{service} 观测", de: "gemessen von %{service}", fr: "vu par %{service}", ko: "%{service}에서 관측" }
report.or_earlier: { en: "%{time} or earlier", zh: "%{time} 或更早", de: "%{time} oder früher", fr: "%{time} ou avant", ko: "%{time} 또는 그 이전" }
report.notice: { en: "%{target}: %{why}.", zh: "%{target}：%{why}。", de: "%{target}: %{why}.", fr: "%{target} : %{why}.", ko: "%{target}: %{why}." }
report.notice_alone: { en: "%{target}: %{why}. Nothing else changed.", zh: "%{target}：%{why}。其他方面没有变化。", de: "%{target}: %{why}. Sonst hat sich nichts geändert.", fr: "%{target} : %{why}. Rien d’autre n’a changé.", ko: "%{target}: %{why}. 그 밖의 변화는 없습니다." }
report.unrelated: { en: "Inconclusive. %{target} is in trouble (%{why}), but nothing links it to this alert.", zh: "尚无定论。%{target} 有异常（%{why}），但与该告警没有已知关联。", de: "Nicht eindeutig. %{target} ist auffällig (%{why}), aber nichts verbindet es mit diesem Alarm.", fr: "Non concluant. %{target} est en difficulté (%{why}), mais rien ne le relie à cette alerte.", ko: "결론 없음. %{target}에 이상이 있지만(%{why}) 이 알림과의 연관성은 없습니다." }
report.unlinked: { en: "No call from the alert's service to it is known.", zh: "尚不清楚告警服务是否调用它。", de: "Ein Aufruf vom Dienst des Alarms dorthin ist nicht bekannt.", fr: "Aucun appel du service en alerte vers lui n’est connu.", ko: "알림 서비스가 이를 호출하는지는 알 수 없습니다." }
report.no_cause_in_the_rest: { en: "Inconclusive: data is missing from %{sources}, and the rest shows no cause.", zh: "尚无定论：缺少 %{sources} 的数据，其余数据未显示原因。", de: "Nicht eindeutig: Von %{sources} fehlen Daten, und der Rest zeigt keine Ursache.", fr: "Non concluant : il manque des données de %{sources}, et le reste ne montre aucune cause.", ko: "결론 없음: %{sources}의 데이터가 없고 나머지에서는 원인이 보이지 않습니다." }
report.unknown_service: { en: "No source has data on %{service}.", zh: "没有任何数据源包含 %{service} 的数据。", de: "Keine Quelle hat Daten zu %{service}.", fr: "Aucune source n’a de données sur %{service}.", ko: "%{service}의 데이터가 있는 소스가 없습니다." }

action.review_change: { en: "Review the change to %{target}, and consider rolling it back", zh: "检查 %{target} 的变更，并考虑回滚", de: "Änderung an %{target} prüfen und Rücknahme erwägen", fr: "Examiner le changement de %{target} et envisager un retour arrière", ko: "%{target}의 변경을 검토하고 롤백을 고려하세요" }
action.inspect_process: { en: "Look at the process on its host", zh: "在所在主机上查看该进程", de: "Den Prozess auf seinem Host ansehen", fr: "Examiner le processus sur son hôte", ko: "해당 호스트에서 프로세스를 확인하세요" }
action.stop_process: { en: "Stop the process, if it is not needed", zh: "如不需要，停止该进程", de: "Den Prozess beenden, falls er nicht gebraucht wird", fr: "Arrêter le processus s’il est inutile", ko: "필요 없다면 프로세스를 중지하세요" }
action.inspect_disk: { en: "See what fills %{target}", zh: "查看是什么占满了 %{target}", de: "Nachsehen, was %{target} füllt", fr: "Voir ce qui remplit %{target}", ko: "%{target}의 용량을 차지하는 항목을 확인하세요" }
action.inspect_pod: { en: "Look at the pod of %{target}", zh: "查看 %{target} 的 Pod", de: "Den Pod von %{target} ansehen", fr: "Examiner le pod de %{target}", ko: "%{target}의 파드를 확인하세요" }
action.inspect: { en: "Check the logs and recent changes of %{target}", zh: "检查 %{target} 的日志和最近的变更", de: "Logs und letzte Änderungen von %{target} prüfen", fr: "Vérifier les journaux et les changements récents de %{target}", ko: "%{target}의 로그와 최근 변경을 확인하세요" }
action.limit_rate: { en: "Rate-limit or block the source of the requests, or add capacity to %{target}", zh: "限制或封禁请求来源，或为 %{target} 扩容", de: "Die Quelle der Anfragen drosseln oder sperren, oder %{target} vergrößern", fr: "Limiter ou bloquer la source des requêtes, ou renforcer %{target}", ko: "요청 출처를 제한하거나 차단하고, 또는 %{target}의 용량을 늘리기" }
action.find_exception: { en: "Find the exception's stack trace in the logs of %{target}, and the input that raises it", zh: "在 %{target} 的日志中找到该异常的堆栈及触发它的输入", de: "Den Stacktrace in den Logs von %{target} suchen, und die Eingabe, die ihn auslöst", fr: "Trouver la trace de l’exception dans les journaux de %{target}, et l’entrée qui la déclenche", ko: "%{target} 로그에서 예외의 스택 트레이스와 원인 입력 찾기" }
action.inspect_network: { en: "Test the path to and from %{target}: its proxy, its host's network and packet loss", zh: "检查 %{target} 的网络路径：代理、主机网络和丢包", de: "Den Weg von und zu %{target} prüfen: Proxy, Netz des Hosts und Paketverlust", fr: "Tester le trajet vers %{target} : proxy, réseau de l’hôte et pertes de paquets", ko: "%{target} 경로 점검: 프록시, 호스트 네트워크, 패킷 손실" }
action.start_again: { en: "Read the last lines that %{target} wrote, and start it again", zh: "查看 %{target} 最后的日志，然后重新启动", de: "Die letzten Zeilen von %{target} lesen und es wieder starten", fr: "Lire les dernières lignes de %{target}, puis le relancer", ko: "%{target}의 마지막 로그를 확인하고 다시 시작" }
action.profile: { en: "Take a profile or a thread dump of %{target}, to see where its time goes", zh: "对 %{target} 做性能剖析或线程转储，查看耗时所在", de: "Ein Profil oder einen Thread-Dump von %{target} erstellen, um zu sehen, wo die Zeit bleibt", fr: "Profiler %{target} ou vider ses threads, pour voir où passe le temps", ko: "%{target}의 프로파일이나 스레드 덤프로 시간 소모 지점 확인" }
action.inspect_heap: { en: "Take a heap dump of %{target} before restarting it, to see what holds the memory", zh: "重启 %{target} 前先做堆转储，查看内存被什么占用", de: "Vor dem Neustart einen Heap-Dump von %{target} erstellen, um zu sehen, was den Speicher hält", fr: "Vider le tas de %{target} avant de le relancer, pour voir ce qui retient la mémoire", ko: "%{target} 재시작 전에 힙 덤프로 메모리 점유 원인 확인" }
action.check_access: { en: "Compare the credentials and permissions of %{target} with what it is refused, and see what changed them", zh: "核对 %{target} 的凭据和权限与被拒绝的操作，并查明变更来源", de: "Zugangsdaten und Rechte von %{target} mit dem Verweigerten vergleichen, und prüfen, was sie geändert hat", fr: "Comparer les identifiants et droits de %{target} avec ce qui est refusé, et voir ce qui les a changés", ko: "%{target}의 자격 증명과 권한을 거부된 작업과 비교하고 변경 내역 확인" }
action.renew_certificate: { en: "See the dates and the chain of the certificate that %{target} complains of, and renew it", zh: "查看 %{target} 所报证书的有效期和证书链，并续期", de: "Daten und Kette des Zertifikats prüfen, das %{target} beanstandet, und es erneuern", fr: "Vérifier les dates et la chaîne du certificat que %{target} refuse, et le renouveler", ko: "%{target}이(가) 거부한 인증서의 기간과 체인을 확인하고 갱신" }
action.check_name: { en: "Resolve the name from where %{target} runs, and check its spelling", zh: "在 %{target} 所在位置解析该名称，并检查拼写", de: "Den Namen dort auflösen, wo %{target} läuft, und die Schreibweise prüfen", fr: "Résoudre le nom depuis l’endroit où tourne %{target}, et vérifier son orthographe", ko: "%{target}이(가) 실행되는 곳에서 이름을 조회하고 철자 확인" }

factor.base: { en: "Starting point", zh: "起始值", de: "Ausgangswert", fr: "Point de départ", ko: "기본값" }
factor.suspect_lead: { en: "How far the top suspect leads", zh: "首要嫌疑对象的领先程度", de: "Vorsprung des Hauptverdächtigen", fr: "Avance du premier suspect", ko: "1순위 의심 대상의 격차" }
factor.verified_evidence: { en: "Verified evidence", zh: "已核实的证据", de: "Bestätigte Belege", fr: "Preuves vérifiées", ko: "검증된 근거" }
factor.unverified_evidence: { en: "Unverified evidence", zh: "未核实的证据", de: "Unbestätigte Belege", fr: "Preuves non vérifiées", ko: "검증되지 않은 근거" }
factor.no_verified_evidence: { en: "No verified evidence", zh: "没有已核实的证据", de: "Kein bestätigter Beleg", fr: "Aucune preuve vérifiée", ko: "검증된 근거 없음" }
factor.verified_target: { en: "A source names the target", zh: "数据源中出现了该对象", de: "Eine Quelle nennt das Ziel", fr: "Une source nomme la cible", ko: "소스에 대상이 나옴" }
factor.unverified_target: { en: "No source names the target", zh: "数据源中没有该对象", de: "Keine Quelle nennt das Ziel", fr: "Aucune source ne nomme la cible", ko: "소스에 대상이 나오지 않음" }
factor.unknown_name: { en: "The root cause names something that no source does", zh: "根因中提到了数据源中没有的名称", de: "Die Ursache nennt etwas, das keine Quelle nennt", fr: "La cause nomme une chose qu’aucune source ne nomme", ko: "근본 원인에 소스에 없는 이름이 있음" }
factor.agrees_with_suspects: { en: "Agrees with the computed suspects", zh: "与计算出的嫌疑对象一致", de: "Passt zu den berechneten Verdächtigen", fr: "Concorde avec les suspects calculés", ko: "계산된 의심 대상과 일치" }
factor.disagrees_with_suspects: { en: "Differs from the computed suspects", zh: "与计算出的嫌疑对象不一致", de: "Weicht von den berechneten Verdächtigen ab", fr: "Diffère des suspects calculés", ko: "계산된 의심 대상과 불일치" }
factor.missing_sources: { en: "Sources that could not be read", zh: "无法读取的数据源", de: "Nicht lesbare Quellen", fr: "Sources illisibles", ko: "읽지 못한 소스" }
factor.inconclusive: { en: "Inconclusive", zh: "尚无定论", de: "Nicht eindeutig", fr: "Non concluant", ko: "결론 없음" }
factor.salvaged: { en: "The run was cut short", zh: "调查提前结束", de: "Der Lauf wurde vorzeitig beendet", fr: "L’enquête a été interrompue", ko: "조사가 중단됨" }
factor.model_estimate: { en: "The model’s own estimate", zh: "模型自己的估计", de: "Eigene Einschätzung des Modells", fr: "Estimation du modèle lui-même", ko: "모델 자체 추정" }
factor.unread_series: { en: "Series that were not read", zh: "未读取的序列", de: "Nicht gelesene Zeitreihen", fr: "Séries non lues", ko: "읽지 못한 시계열" }
factor.explains_the_alert: { en: "A check on the alert's own metric holds", zh: "告警自身指标上的检查成立", de: "Eine Prüfung der Metrik des Alarms trifft zu", fr: "Un contrôle sur la métrique de l’alerte est vérifié", ko: "알림 지표에 대한 점검이 성립함" }

slack.open: { en: "Open the report", zh: "打开报告", de: "Bericht öffnen", fr: "Ouvrir le rapport", ko: "보고서 열기" }
slack.digest: { en: "%{count} new reports", zh: "%{count} 份新报告", de: "%{count} neue Berichte", fr: "%{count} nouveaux rapports", ko: "새 보고서 %{count}건" }

page.not_started: { en: "Not started", zh: "未开始", de: "Nicht gestartet", fr: "Non démarrée", ko: "시작 안 함" }
page.pending: { en: "Queued…", zh: "排队中…", de: "Wartet…", fr: "En attente…", ko: "대기 중…" }
page.running: { en: "Investigating…", zh: "调查中…", de: "Untersuchung läuft…", fr: "Enquête en cours…", ko: "조사 중…" }
page.ready: { en: "Ready", zh: "已完成", de: "Fertig", fr: "Prêt", ko: "완료" }
page.skipped: { en: "Skipped", zh: "已跳过", de: "Übersprungen", fr: "Ignorée", ko: "건너뜀" }
page.failed: { en: "Failed", zh: "失败", de: "Fehlgeschlagen", fr: "Échec", ko: "실패" }
page.salvaged: { en: "Cut short.", zh: "调查提前结束。", de: "Vorzeitig beendet.", fr: "Interrompue.", ko: "중단됨." }
page.open: { en: "Still firing", zh: "仍在触发", de: "Noch aktiv", fr: "Toujours active", ko: "발생 중" }
page.resolved: { en: "Resolved", zh: "已恢复", de: "Behoben", fr: "Résolue", ko: "해결됨" }
page.fired: { en: "Fired", zh: "触发", de: "Ausgelöst", fr: "Déclenchée", ko: "발생" }
page.onset: { en: "Onset", zh: "起始", de: "Beginn", fr: "Début", ko: "시작" }
page.value: { en: "Value", zh: "值", de: "Wert", fr: "Valeur", ko: "값" }
page.threshold: { en: "Threshold", zh: "阈值", de: "Schwellwert", fr: "Seuil", ko: "임계값" }
page.incidents: { en: "Incidents", zh: "事件", de: "Vorfälle", fr: "Incidents", ko: "인시던트" }
page.all_incidents: { en: "All incidents", zh: "全部事件", de: "Alle Vorfälle", fr: "Tous les incidents", ko: "모든 인시던트" }
page.skip: { en: "Skip to content", zh: "跳到正文", de: "Zum Inhalt", fr: "Aller au contenu", ko: "본문으로 건너뛰기" }
page.language: { en: "Language", zh: "语言", de: "Sprache", fr: "Langue", ko: "언어" }
page.offline: { en: "Not updating", zh: "未在更新", de: "Keine Aktualisierung", fr: "Mise à jour interrompue", ko: "업데이트 안 됨" }
page.sign_in: { en: "Sign in", zh: "登录", de: "Anmelden", fr: "Se connecter", ko: "로그인" }
page.sign_out: { en: "Sign out", zh: "退出", de: "Abmelden", fr: "Se déconnecter", ko: "로그아웃" }
page.token: { en: "Operator token (auth.token)", zh: "运维令牌（auth.token）", de: "Betreiber-Token (auth.token)", fr: "Jeton d’opérateur (auth.token)", ko: "운영자 토큰 (auth.token)" }
page.wrong_token: { en: "That is not the token.", zh: "令牌不正确。", de: "Das Token ist falsch.", fr: "Ce jeton est incorrect.", ko: "토큰이 올바르지 않습니다." }
page.pods: { en: "Live pods", zh: "在线节点", de: "Aktive Pods", fr: "Pods actifs", ko: "활성 파드" }
page.slots: { en: "Busy slots", zh: "占用槽位", de: "Belegte Plätze", fr: "Places occupées", ko: "사용 중 슬롯" }
page.tokens_today: { en: "Tokens today", zh: "今日 token", de: "Tokens heute", fr: "Jetons du jour", ko: "오늘 토큰" }
page.no_pods: { en: "No investigator is running. Alerts are kept, and wait for one: start inquest investigator.", zh: "没有调查节点在运行。告警已保存并在等待：请启动 inquest investigator。", de: "Kein Pod läuft. Alarme bleiben erhalten und warten: Starten Sie inquest investigator.", fr: "Aucun pod ne tourne. Les alertes sont conservées et attendent : lancez inquest investigator.", ko: "실행 중인 파드가 없습니다. 알림은 보관되어 대기합니다: inquest investigator를 시작하세요." }
page.search: { en: "Search alerts and causes", zh: "搜索告警和原因", de: "Alarme und Ursachen durchsuchen", fr: "Rechercher alertes et causes", ko: "알림과 원인 검색" }
page.any_severity: { en: "Any severity", zh: "全部级别", de: "Jeder Schweregrad", fr: "Toute gravité", ko: "모든 심각도" }
page.any_status: { en: "Firing or resolved", zh: "触发中或已恢复", de: "Aktiv oder behoben", fr: "Active ou résolue", ko: "발생 중 또는 해결됨" }
page.any_state: { en: "Any report state", zh: "全部报告状态", de: "Jeder Berichtsstand", fr: "Tout état du rapport", ko: "모든 보고서 상태" }
page.filter: { en: "Filter", zh: "筛选", de: "Filtern", fr: "Filtrer", ko: "필터" }
page.newest: { en: "Newest", zh: "最新", de: "Neueste", fr: "Plus récents", ko: "최신" }
page.older: { en: "Older", zh: "更早", de: "Ältere", fr: "Plus anciens", ko: "이전" }
page.no_match: { en: "No incident matches.", zh: "没有匹配的事件。", de: "Kein Vorfall passt.", fr: "Aucun incident ne correspond.", ko: "일치하는 인시던트가 없습니다." }
page.no_match_yet: { en: "No match among these 10,000 incidents. Older ones may have one.", zh: "这 10,000 个事件中没有匹配项，更早的事件中可能有。", de: "Kein Treffer in diesen 10.000 Vorfällen. Vielleicht in älteren.", fr: "Aucun résultat parmi ces 10 000 incidents. Il peut y en avoir de plus anciens.", ko: "이 10,000건 중에는 없습니다. 더 이전에 있을 수 있습니다." }
page.no_incidents: { en: "No incidents yet", zh: "还没有事件", de: "Noch keine Vorfälle", fr: "Pas encore d’incident", ko: "아직 인시던트가 없습니다" }
page.send_first: { en: "Send the first alert from a terminal:", zh: "从终端发送第一条告警：", de: "Senden Sie den ersten Alarm aus einem Terminal:", fr: "Envoyez la première alerte depuis un terminal :", ko: "터미널에서 첫 알림을 보내세요:" }
page.or_alertmanager: { en: "Or add this receiver to Alertmanager:", zh: "或在 Alertmanager 中添加此接收器：", de: "Oder tragen Sie diesen Empfänger in Alertmanager ein:", fr: "Ou ajoutez ce récepteur à Alertmanager :", ko: "또는 Alertmanager에 이 수신자를 추가하세요:" }
page.storm: { en: "Storm of %{count} alerts", zh: "告警风暴：%{count} 条", de: "Sturm aus %{count} Alarmen", fr: "Rafale de %{count} alertes", ko: "알림 폭주 %{count}건" }
page.more: { en: "%{count} more", zh: "另外 %{count} 条", de: "%{count} weitere", fr: "%{count} de plus", ko: "%{count}건 더" }
page.suspected: { en: "Top suspect: %{name}", zh: "首要嫌疑对象：%{name}", de: "Hauptverdächtiger: %{name}", fr: "Premier suspect : %{name}", ko: "1순위 의심 대상: %{name}" }
page.top_suspect: { en: "Top suspect", zh: "首要嫌疑对象", de: "Hauptverdächtiger", fr: "Premier suspect", ko: "1순위 의심 대상" }
page.root_cause: { en: "Root cause", zh: "根因", de: "Ursache", fr: "Cause racine", ko: "근본 원인" }
page.previous_cause: { en: "Root cause, from the previous report", zh: "根因（来自上一份报告）", de: "Ursache laut vorigem Bericht", fr: "Cause racine, d’après le rapport précédent", ko: "근본 원인 (이전 보고서)" }
page.patient_zero: { en: "Patient zero", zh: "零号病人", de: "Patient null", fr: "Patient zéro", ko: "최초 원인" }
page.inconclusive: { en: "Not identified", zh: "未确定", de: "Nicht ermittelt", fr: "Non identifié", ko: "확인되지 않음" }
page.confidence: { en: "Confidence", zh: "置信度", de: "Konfidenz", fr: "Confiance", ko: "신뢰도" }
page.why_confidence: { en: "why this confidence", zh: "置信度依据", de: "Gründe der Konfidenz", fr: "pourquoi cette confiance", ko: "신뢰도 근거" }
page.by_model: { en: "Written by %{model}", zh: "由 %{model} 撰写", de: "Verfasst von %{model}", fr: "Rédigé par %{model}", ko: "%{model} 작성" }
page.by_computation: { en: "Computed, with no model", zh: "由计算得出，未用模型", de: "Berechnet, ohne Modell", fr: "Calculé, sans modèle", ko: "모델 없이 계산됨" }
page.no_report: { en: "There is no report.", zh: "没有报告。", de: "Es gibt keinen Bericht.", fr: "Il n’y a pas de rapport.", ko: "보고서가 없습니다." }
page.same_suspect: { en: "Incident %{id} has the same top suspect, and was investigated.", zh: "事件 %{id} 的首要嫌疑对象相同，且已调查。", de: "Vorfall %{id} hat denselben Hauptverdächtigen und wurde untersucht.", fr: "L’incident %{id} a le même premier suspect et a été examiné.", ko: "인시던트 %{id}의 1순위 의심 대상이 같으며 이미 조사되었습니다." }
page.reused: { en: "This alert is flapping, so it shows the report of incident %{id}.", zh: "该告警反复触发，因此显示事件 %{id} 的报告。", de: "Dieser Alarm flattert und zeigt daher den Bericht von Vorfall %{id}.", fr: "Cette alerte oscille : elle affiche le rapport de l’incident %{id}.", ko: "알림이 반복되어 인시던트 %{id}의 보고서를 표시합니다." }
page.outdated: { en: "This is an earlier report. Go to the newest.", zh: "这是较早的报告。查看最新报告。", de: "Dies ist ein früherer Bericht. Zum neuesten.", fr: "Ceci est un rapport antérieur. Voir le plus récent.", ko: "이전 보고서입니다. 최신 보고서로 이동하세요." }
page.firing_series: { en: "Firing series", zh: "触发告警的序列", de: "Auslösende Zeitreihe", fr: "Série en alerte", ko: "알림을 일으킨 시계열" }
page.strongest_signal: { en: "Strongest signal", zh: "最强信号", de: "Stärkstes Signal", fr: "Signal le plus fort", ko: "가장 강한 신호" }
page.alert: { en: "Alert", zh: "告警", de: "Alarm", fr: "Alerte", ko: "알림" }
page.no_series: { en: "No series to chart.", zh: "没有可绘制的序列。", de: "Keine Zeitreihe vorhanden.", fr: "Aucune série à tracer.", ko: "표시할 시계열이 없습니다." }
page.suspects: { en: "Suspects", zh: "嫌疑对象", de: "Verdächtige", fr: "Suspects", ko: "의심 대상" }
page.symptom_of: { en: "symptom of %{name}", zh: "%{name} 的症状", de: "Symptom von %{name}", fr: "symptôme de %{name}", ko: "%{name}의 증상" }
page.examined: { en: "Series examined: %{count}.", zh: "已检查序列：%{count}。", de: "Geprüfte Zeitreihen: %{count}.", fr: "Séries examinées : %{count}.", ko: "검사한 시계열: %{count}." }
page.left_out: { en: "Beyond the budget: %{count}, from metrics such as", zh: "超出预算：%{count}，涉及指标如", de: "Über dem Budget: %{count}, aus Metriken wie", fr: "Hors budget : %{count}, de métriques telles que", ko: "예산 초과: %{count}, 해당 메트릭 예:" }
page.chain: { en: "Causal chain", zh: "因果链", de: "Ursachenkette", fr: "Chaîne causale", ko: "인과 관계" }
page.affected: { en: "Affected services", zh: "受影响的服务", de: "Betroffene Dienste", fr: "Services touchés", ko: "영향받은 서비스" }
page.evidence: { en: "Evidence", zh: "证据", de: "Belege", fr: "Preuves", ko: "근거" }
page.verified: { en: "verified", zh: "已核实", de: "bestätigt", fr: "vérifié", ko: "검증됨" }
page.unverified: { en: "unverified", zh: "未核实", de: "unbestätigt", fr: "non vérifié", ko: "검증 안 됨" }
page.verified_means: { en: "Found in a tool’s stored result", zh: "已在工具保存的结果中找到", de: "Im gespeicherten Ergebnis eines Werkzeugs gefunden", fr: "Retrouvé dans le résultat enregistré d’un outil", ko: "도구의 저장된 결과에서 확인됨" }
page.unverified_means: { en: "Not in the tools’ results: the model may have made it up", zh: "工具结果中没有：可能是模型编造的", de: "Nicht in den Werkzeugergebnissen: womöglich vom Modell erfunden", fr: "Absent des résultats des outils : peut-être inventé par le modèle", ko: "도구 결과에 없음: 모델이 지어냈을 수 있음" }
page.ruled_out: { en: "Ruled out", zh: "已排除", de: "Ausgeschlossen", fr: "Écarté", ko: "배제됨" }
page.unavailable: { en: "Not available", zh: "无法获取", de: "Nicht verfügbar", fr: "Indisponible", ko: "확인 불가" }
page.actions: { en: "Suggested actions", zh: "建议操作", de: "Vorgeschlagene Schritte", fr: "Actions suggérées", ko: "권장 조치" }
page.danger_low: { en: "low risk", zh: "低风险", de: "geringes Risiko", fr: "risque faible", ko: "위험 낮음" }
page.danger_medium: { en: "some risk", zh: "中等风险", de: "mittleres Risiko", fr: "risque modéré", ko: "위험 보통" }
page.danger_high: { en: "dangerous", zh: "危险", de: "gefährlich", fr: "dangereux", ko: "위험 높음" }
page.findings: { en: "Findings", zh: "调查结果", de: "Befund", fr: "Constats", ko: "조사 결과" }
page.trail: { en: "Trail", zh: "调查过程", de: "Verlauf", fr: "Déroulement", ko: "조사 과정" }
page.model: { en: "Model", zh: "模型", de: "Modell", fr: "Modèle", ko: "모델" }
page.prompt: { en: "Prompt", zh: "提示词", de: "Prompt", fr: "Invite", ko: "프롬프트" }
page.tokens: { en: "%{count} tokens", zh: "%{count} token", de: "%{count} Tokens", fr: "%{count} jetons", ko: "%{count} 토큰" }
page.cost: { en: "cost %{amount}", zh: "费用 %{amount}", de: "Kosten %{amount}", fr: "coût %{amount}", ko: "비용 %{amount}" }
page.changes: { en: "Changes", zh: "变更", de: "Änderungen", fr: "Changements", ko: "변경 사항" }
page.related: { en: "Related alerts", zh: "相关告警", de: "Verwandte Alarme", fr: "Alertes liées", ko: "관련 알림" }
page.labels: { en: "Labels and annotations", zh: "标签和注解", de: "Labels und Annotationen", fr: "Étiquettes et annotations", ko: "레이블과 주석" }
page.earlier: { en: "Other reports of this incident", zh: "该事件的其他报告", de: "Weitere Berichte zu diesem Vorfall", fr: "Autres rapports de cet incident", ko: "이 인시던트의 다른 보고서" }
page.note: { en: "Note", zh: "说明", de: "Hinweis", fr: "Remarque", ko: "참고" }
page.hint: { en: "Hint (optional)", zh: "提示（可选）", de: "Hinweis (optional)", fr: "Piste (facultatif)", ko: "힌트 (선택)" }
page.hint_example: { en: "Look at the cache", zh: "看看缓存", de: "Den Cache ansehen", fr: "Regarder le cache", ko: "캐시를 살펴보세요" }
page.again: { en: "Investigate again", zh: "重新调查", de: "Erneut untersuchen", fr: "Relancer l’enquête", ko: "다시 조사" }
page.copy: { en: "Copy", zh: "复制", de: "Kopieren", fr: "Copier", ko: "복사" }
page.copied: { en: "Copied", zh: "已复制", de: "Kopiert", fr: "Copié", ko: "복사됨" }
page.copy_markdown: { en: "Copy as Markdown", zh: "复制为 Markdown", de: "Als Markdown kopieren", fr: "Copier en Markdown", ko: "Markdown으로 복사" }
page.was_it_right: { en: "Was this report right?", zh: "这份报告对吗？", de: "War dieser Bericht richtig?", fr: "Ce rapport était-il juste ?", ko: "이 보고서가 맞았나요?" }
page.real_cause: { en: "The real cause", zh: "真正的原因", de: "Die wahre Ursache", fr: "La vraie cause", ko: "실제 원인" }
page.right: { en: "Right", zh: "正确", de: "Richtig", fr: "Juste", ko: "맞음" }
page.wrong: { en: "Wrong", zh: "错误", de: "Falsch", fr: "Faux", ko: "틀림" }
page.kept: { en: "The last run did worse, so the report before it stays:", zh: "最近一次调查结果较差，因此保留之前的报告：", de: "Der letzte Lauf gelang schlechter, daher bleibt der Bericht davor:", fr: "La dernière enquête a moins bien abouti, le rapport précédent est conservé :", ko: "마지막 조사 결과가 더 나빠 이전 보고서를 유지합니다:" }
page.real_target: { en: "What should it have named? (optional)", zh: "本应指出的对象（可选）", de: "Was hätte genannt werden sollen? (optional)", fr: "Que fallait-il désigner ? (facultatif)", ko: "지목했어야 할 대상(선택)" }

why.surge: { en: "its requests went from %{before} to %{after}", zh: "其请求量从 %{before} 升至 %{after}", de: "seine Anfragen stiegen von %{before} auf %{after}", fr: "ses requêtes sont passées de %{before} à %{after}", ko: "요청이 %{before}에서 %{after}(으)로 증가" }
why.surge_of_route: { en: "requests for %{route} went from %{before} to %{after}", zh: "%{route} 的请求量从 %{before} 升至 %{after}", de: "die Anfragen an %{route} stiegen von %{before} auf %{after}", fr: "les requêtes vers %{route} sont passées de %{before} à %{after}", ko: "%{route} 요청이 %{before}에서 %{after}(으)로 증가" }
why.one_client: { en: ", mostly from one client, %{client}", zh: "，主要来自同一个客户端 %{client}", de: ", meist von einem Client, %{client}", fr: ", surtout d’un seul client, %{client}", ko: ", 대부분 클라이언트 %{client}에서 발생" }
why.network: { en: "calls to it from %{caller} went from %{before} to %{after} while its own timing is unchanged, so the delay is on the way", zh: "%{caller} 对它的调用从 %{before} 增至 %{after}，而它自身的耗时未变，延迟出在途中", de: "Aufrufe von %{caller} stiegen von %{before} auf %{after}, seine eigene Messung nicht: Die Verzögerung liegt auf dem Weg", fr: "les appels de %{caller} sont passés de %{before} à %{after} sans que sa propre mesure change : le retard est sur le trajet", ko: "%{caller}의 호출이 %{before}에서 %{after}(으)로 늘었으나 자체 처리 시간은 그대로여서 지연은 경로에 있음" }
why.own_network: { en: "its calls to several services went from %{before} to %{after} while their own timing is unchanged", zh: "它对多个服务的调用从 %{before} 增至 %{after}，而这些服务自身的耗时未变", de: "seine Aufrufe an mehrere Dienste stiegen von %{before} auf %{after}, deren eigene Messung nicht", fr: "ses appels à plusieurs services sont passés de %{before} à %{after} sans que leur propre mesure change", ko: "여러 서비스로의 호출이 %{before}에서 %{after}(으)로 늘었으나 해당 서비스의 처리 시간은 그대로임" }
why.raises: { en: "it raises %{error}", zh: "它抛出 %{error}", de: "es wirft %{error}", fr: "il lève %{error}", ko: "%{error} 예외 발생" }
why.after_change: { en: "%{why}, after %{change}", zh: "%{why}，此前有%{change}", de: "%{why}, nach %{change}", fr: "%{why}, après %{change}", ko: "%{why}, 직전: %{change}" }
why.logs: { en: "it logs \"%{line}\" at %{rate}", zh: "它以 %{rate} 的频率记录“%{line}”", de: "es meldet „%{line}“ mit %{rate}", fr: "il journalise « %{line} » à %{rate}", ko: "\"%{line}\" 로그가 %{rate} 발생" }
why.surge_of_calls: { en: "its calls to %{callee} went from %{before} to %{after}", zh: "它对 %{callee} 的调用从 %{before} 升至 %{after}", de: "seine Aufrufe an %{callee} stiegen von %{before} auf %{after}", fr: "ses appels à %{callee} sont passés de %{before} à %{after}", ko: "%{callee} 호출이 %{before}에서 %{after}(으)로 증가" }
