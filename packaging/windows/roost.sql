-- What wixl 0.101 cannot express, or gets wrong. msibuild runs each statement.
UPDATE Property SET Value='OLDER_FOUND;NEWER_FOUND;PORTAL;TOKEN;NAME;CONFIG;PURGE' WHERE Property='SecureCustomProperties';
UPDATE Shortcut SET Target='[#Pythonw]', Arguments='-I -B -m agent.platforms.windows.pause' WHERE Shortcut='Pause';

CREATE TABLE Environment (Environment CHAR(72) NOT NULL, Name CHAR(255) NOT NULL LOCALIZABLE, Value CHAR(255) LOCALIZABLE, Component_ CHAR(72) NOT NULL PRIMARY KEY Environment);
INSERT INTO Environment (Environment, Name, Value, Component_) VALUES ('Path', '=-*PATH', '[~];[INSTALLDIR]bin', 'Service');

-- The old version goes inside the transaction, so that a failure brings it back.
INSERT INTO InstallExecuteSequence (Action, Sequence) VALUES ('RemoveExistingProducts', 1501);
-- StopServices is 1900, RemoveFiles 3500, and InstallServices 5800.
INSERT INTO InstallExecuteSequence (Action, Condition, Sequence) VALUES ('EndProcesses', 'REMOVE="ALL"', 1910);
INSERT INTO InstallExecuteSequence (Action, Condition, Sequence) VALUES ('RemoveJobAccounts', 'REMOVE="ALL" AND NOT UPGRADINGPRODUCTCODE', 1920);
INSERT INTO InstallExecuteSequence (Action, Condition, Sequence) VALUES ('Forget', 'REMOVE="ALL" AND PURGE=1', 1930);
INSERT INTO InstallExecuteSequence (Action, Sequence) VALUES ('RemoveEnvironmentStrings', 3300);
INSERT INTO InstallExecuteSequence (Action, Sequence) VALUES ('WriteEnvironmentStrings', 5200);
INSERT INTO InstallExecuteSequence (Action, Condition, Sequence) VALUES ('Join', 'NOT Installed', 6500);
INSERT INTO InstallExecuteSequence (Action, Condition, Sequence) VALUES ('Rejoin', 'Installed AND NOT REMOVE="ALL"', 6510);
